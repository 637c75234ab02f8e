// Keeps the storage folder private to the user who runs baton. Anyone who can write there can plant KV, and
// anyone who can read there can learn prompts.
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

// Throws NotPrivateError if other users can write to the path, or if it belongs to neither this user nor
// root. Does nothing if the path is missing.
void refuse_unless_private(const std::filesystem::path& path);

}  // namespace baton::actors
