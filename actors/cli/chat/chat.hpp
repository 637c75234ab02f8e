// `baton chat`: a terminal client for a server with OpenAI's API.
#pragma once

#include <optional>
#include <string>

#include "actors/cli/chat/sampling.hpp"

namespace baton::chat {

struct Options {
  std::string url = "http://127.0.0.1:30000";
  std::optional<std::string> prompt;  // Unset: hold a conversation on standard input.
  Sampling sampling;
};

// Streams answers to standard output and errors to standard error. Returns the exit status.
int run(const Options& options);

}  // namespace baton::chat
