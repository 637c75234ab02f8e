// Keeps a folder within its size, by removing the files that were used longest ago.
//
// Other hosts may write there too, so it trusts no books of its own for long: it lists the folder before its
// first write, and again each time it has added a sixteenth of the limit.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace baton::actors {

class PageQuota {
 public:
  PageQuota(std::filesystem::path folder, std::int64_t limit_bytes);

  // For a file that is about to be added. Throws std::system_error if old ones cannot be removed.
  void make_room(std::int64_t bytes);

 private:
  struct File {
    std::int64_t used_at = 0;
    std::int64_t bytes = 0;
    std::string path;
  };

  void take_stock();
  void remove_oldest();

  std::filesystem::path folder_;
  std::int64_t limit_bytes_;
  std::int64_t bytes_ = 0;
  std::int64_t bytes_until_stock_ = 0;
  std::vector<File> files_;  // The oldest is last.
};

}  // namespace baton::actors
