// The API keys that a config stands for: written in it, named as a variable, or listed in a file.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::config {

inline constexpr std::size_t most_keys = 1024;  // In one file.

struct ApiKeys {
  std::vector<std::string> client;  // None: anyone may ask.
  std::vector<std::string> admin;   // None: a client's key opens the admin routes too.
};

// Reads the environment and the key files, so only the node that serves the API should call it.
// Throws ConfigError, whose message never shows a key.
ApiKeys read_api_keys(const Config& config);

}  // namespace baton::config
