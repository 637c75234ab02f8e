// Keeps a storage folder within its size limit, by removing the least recently used files.
//
// Other hosts may write to the folder too, so PageQuota does not trust its own count for long. It lists the
// folder before its first write, and again each time it has added a sixteenth of the limit. If the running
// hosts have different limits, the largest limit applies.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/spec/descriptor.hpp"

namespace baton::actors {

class PageQuota {
 public:
  PageQuota(std::filesystem::path folder, std::int64_t limit_bytes, std::filesystem::path lock_file);

  // Publishes this process's limit to the folder's other users, for as long as the process lives. A failure
  // is ignored.
  void announce();
  void force_rescan() { bytes_until_rescan_ = 0; }

  // Makes space for a file that is about to be added. Throws std::system_error if old files cannot be
  // removed.
  void make_space(std::int64_t bytes);

 private:
  struct File {
    std::int64_t used_at = 0;
    std::int64_t bytes = 0;
    std::string path;
  };

  void rescan();
  void remove_oldest();
  std::int64_t largest_limit() const;

  std::filesystem::path folder_;
  std::int64_t own_limit_bytes_;
  std::int64_t limit_bytes_;  // The largest limit of all users, as of the last listing.
  std::filesystem::path lock_file_;
  std::optional<model::Descriptor> lock_;
  std::int64_t bytes_ = 0;
  std::int64_t bytes_until_rescan_ = 0;
  std::vector<File> files_;  // The oldest is last.
};

}  // namespace baton::actors
