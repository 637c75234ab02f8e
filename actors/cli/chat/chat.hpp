// `baton chat`: a terminal client for a server with OpenAI's API.
#pragma once

#include <optional>
#include <string>

namespace baton::chat {

struct Options {
  std::string url = "http://127.0.0.1:30000";
  std::optional<std::string> prompt;  // Unset: hold a conversation on standard input.
};

// Streams answers to standard output and errors to standard error. Returns the exit status.
int run(const Options& options);

}  // namespace baton::chat
