#include "actors/hicache/private_folder.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

namespace baton::actors {

void make_private_folders(const std::filesystem::path& folder) {
  if (std::filesystem::is_directory(folder)) return;
  if (folder.has_relative_path() && folder.has_parent_path()) make_private_folders(folder.parent_path());
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw std::system_error(errno, std::generic_category(), "cannot make " + folder.string());
}

// The owner of a symbolic link can point it elsewhere, so both the link and its target are checked.
void refuse_unless_private(const std::filesystem::path& path) {
  const std::filesystem::path name = path.has_filename() ? path : path.parent_path();
  struct stat link {};
  struct stat target {};
  if (lstat(name.c_str(), &link) != 0) return;
  const bool leads_somewhere = stat(name.c_str(), &target) == 0;
  for (const uid_t owner : {link.st_uid, leads_somewhere ? target.st_uid : link.st_uid}) {
    if (owner == geteuid() || owner == 0) continue;
    throw NotPrivateError(
        fmt::format("{} belongs to user {}, and baton runs as user {}; give it a folder of its own",
                    name.string(), owner, geteuid()));
  }
  if (leads_somewhere && (target.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw NotPrivateError(fmt::format(
        "other users can write {0} (mode {1:o}); run `chmod go-w {0}`, or name a new folder inside it",
        name.string(), target.st_mode & ALLPERMS));
  }
}

}  // namespace baton::actors
