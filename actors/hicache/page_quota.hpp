// Keeps a folder within its size, by removing the files that were used longest ago.
//
// Other hosts may write there too, so it trusts no books of its own for long: it lists the folder before its
// first write, and again each time it has added a sixteenth of the limit. If their limits differ, the
// largest of those that run counts.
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

  // Tells the others its limit, for as long as this process lives. Does nothing where that fails.
  void announce();
  void forget_stock() { bytes_until_stock_ = 0; }

  // For a file that is about to be added. Throws std::system_error if old ones cannot be removed.
  void make_space(std::int64_t bytes);

 private:
  struct File {
    std::int64_t used_at = 0;
    std::int64_t bytes = 0;
    std::string path;
  };

  void take_stock();
  void remove_oldest();
  std::int64_t largest_limit() const;

  std::filesystem::path folder_;
  std::int64_t own_limit_bytes_;
  std::int64_t limit_bytes_;  // As of the last listing.
  std::filesystem::path lock_file_;
  std::optional<model::Descriptor> lock_;
  std::int64_t bytes_ = 0;
  std::int64_t bytes_until_stock_ = 0;
  std::vector<File> files_;  // The oldest is last.
};

}  // namespace baton::actors
