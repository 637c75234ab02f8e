// Tells cheaply whether files have changed.
#pragma once

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <vector>

namespace baton::cli {

// A text that changes whenever one of the files does, also if a link on the way to it leads elsewhere.
inline std::string stamps_of(const std::vector<std::filesystem::path>& files) {
  std::string stamps;
  for (const std::filesystem::path& file : files) {
    struct stat status = {};
    stat(file.c_str(), &status);
    stamps += fmt::format("{} {} {} {} ", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                          status.st_ctim.tv_nsec);
  }
  return stamps;
}

}  // namespace baton::cli
