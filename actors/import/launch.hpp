// Recognizes a command that starts SGLang, under whatever wraps it: env, sudo, numactl, docker run...
#pragma once

#include <optional>
#include <span>

#include "actors/import/words.hpp"

namespace baton::sglang {

enum class Program { server, router, server_with_router };

// What the words before a program set up for it.
struct Surroundings {
  Variables environment;
  // Those of a container:
  std::vector<std::string> variable_files;
  std::map<std::string, Word> mounts;  // The host's path, by the container's.
  std::map<std::string, Word> ports;   // As in "8000" or "127.0.0.1:8000", by the container's.
  Word gpus;                           // As in "4,5". Empty: all.

  void apply(std::span<const Word> wrappers);
};

struct Launch {
  Program program = Program::server;
  Words arguments;
  Surroundings surroundings;
  Place place;
};

std::optional<Launch> find_launch(const Words& words, const Surroundings& outside, const Place& place);

std::string program_name(const Word& word);

}  // namespace baton::sglang
