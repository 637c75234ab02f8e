// Recognizes a command that starts SGLang, under whatever wraps it: env, sudo, numactl, docker run...
#pragma once

#include "actors/cli/import/variables.hpp"

namespace baton::sglang {

inline constexpr std::size_t most_launches = 256;

enum class Program { server, router, server_with_router };

struct Surroundings;
// The containers that `docker run --name` has started, by their host and their name.
using Containers = std::map<std::pair<Word, Word>, Surroundings>;

// Where a program runs, and what the words before it set up for it.
struct Surroundings {
  Variables environment;
  Word host;         // As ssh or srun names it. Empty: where the text itself is run.
  Word prompt_host;  // As a prompt names it, which may be a container's name.
  Word folder;       // The working folder. Empty: the text does not name it.

  // These describe a container.
  bool is_container = false;
  Words container_names;
  Words variable_files;
  std::map<std::string, Word> mounts;  // Maps a path in the container to the path on the host.
  // Maps a container's port to the published one, such as "8000" or "127.0.0.1:8000".
  std::map<std::string, Word> ports;
  Word gpus;  // As in "4,5". Empty: all.

  void apply(std::span<const Word> wrappers, Containers& containers);
  void enter(const Word& path);  // As `cd` does.
  // A relative path stays as it is unless the text gives the working folder.
  Word in_folder(const Word& path) const;
  // The host's path for a path that a program in these surroundings names.
  Word on_host(const Word& path) const;
};

struct Launch {
  Program program = Program::server;
  Words arguments;
  Surroundings surroundings;
  Place place;
  std::string condition;  // As in "when $1 is decode", if the text does not tell whether it runs.
  bool is_spare = false;  // See Choice.
  // The script's launches under Inputs::given. Null if the text is not a script.
  std::shared_ptr<const std::vector<Launch>> with_inputs;

  // The value of a flag, if it is written in full. Otherwise empty.
  Word value_of(std::string_view flag) const;
  // "router", or the value of --disaggregation-mode.
  Word role() const;
};

bool starts_launch(std::span<const Word> words);
// The launch's program and arguments, from words for which starts_launch() holds.
Launch launch_of(std::span<const Word> words);

// The program's name without its folder, or an image's name without its tag.
std::string program_name(const Word& word);

}  // namespace baton::sglang
