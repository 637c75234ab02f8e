// Finds what a path in a config file stands for.
#pragma once

#include <filesystem>

namespace baton::config {

// Absolute. `path` is relative to the file's folder, or starts with "~".
std::filesystem::path resolve(const std::filesystem::path& path, const std::filesystem::path& config_file);

}  // namespace baton::config
