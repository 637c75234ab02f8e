// Keeps storage to its user. Whoever can write there can plant KV, and whoever can read it learns prompts.
#pragma once

#include <filesystem>
#include <stdexcept>

namespace baton::actors {

class NotPrivateError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Makes the folder, and those above it that are missing, with mode 700. Throws std::system_error.
void make_private_folders(const std::filesystem::path& folder);

// Throws NotPrivateError if others can write it, or if it belongs to neither this user nor root. Does nothing
// if it is missing.
void refuse_unless_private(const std::filesystem::path& path);

}  // namespace baton::actors
