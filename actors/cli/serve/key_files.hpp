// The API keys that a config stands for: written in it, named as a variable, or listed in a file.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "actors/front/gateway/http/key_ring.hpp"
#include "config/config.hpp"

namespace baton::config {

inline constexpr std::size_t most_keys = 1024;  // In one file.

// Reads the environment and the key files, so only a node that serves the API should call it.
// Throws ConfigError, whose message never shows a key.
http::Keys read_api_keys(const Config& config);

std::vector<std::filesystem::path> key_files_of(const Config& config);

}  // namespace baton::config
