// Recognizes a command that starts SGLang, under whatever wraps it: env, sudo, numactl, docker run...
#pragma once

#include "actors/cli/import/variables.hpp"

namespace baton::sglang {

inline constexpr std::size_t most_launches = 256;

enum class Program { server, router, server_with_router };

struct Surroundings;
// Those that `docker run --name` has started, by their host and their name.
using Containers = std::map<std::pair<Word, Word>, Surroundings>;

// Where a program runs, and what the words before it set up for it.
struct Surroundings {
  Variables environment;
  Word host;         // As ssh or srun names it. Empty: where the text itself is run.
  Word prompt_host;  // As a prompt names it, which may be a container's name.
  Word folder;       // The working folder. Empty: the text does not name it.

  // Those of a container:
  bool is_container = false;
  Words container_names;
  Words variable_files;
  std::map<std::string, Word> mounts;  // The host's path, by the container's.
  std::map<std::string, Word> ports;   // As in "8000" or "127.0.0.1:8000", by the container's.
  Word gpus;                           // As in "4,5". Empty: all.

  void apply(std::span<const Word> wrappers, Containers& containers);
  void enter(const Word& path);  // As `cd` does.
  // A relative path stays as it is unless the text gives the working folder.
  Word in_folder(const Word& path) const;
  // Where a path that a program here names is on the host.
  Word on_host(const Word& path) const;
};

struct Launch {
  Program program = Program::server;
  Words arguments;
  Surroundings surroundings;
  Place place;
  std::string condition;  // As in "when $1 is decode", if the text does not tell whether it runs.
  bool is_spare = false;  // See Choice.
  // The script's launches if all its inputs are given. Null where the text is no script.
  std::shared_ptr<const std::vector<Launch>> with_inputs;

  // The value of a flag, if it is written in full. Otherwise empty.
  Word value_of(std::string_view flag) const;
  // "router", or the value of --disaggregation-mode.
  Word role() const;
};

bool starts_launch(std::span<const Word> words);
// Its program and its arguments, from words for which starts_launch() holds.
Launch launch_of(std::span<const Word> words);

// Without its folder, or an image's tag.
std::string program_name(const Word& word);

}  // namespace baton::sglang
