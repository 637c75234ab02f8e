// The storage tier's folder, which several hosts may share: one file for each page, named by its key.
// docs/cache.md gives the format. One thread may read while another writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "actors/hicache/page_quota.hpp"
#include "messages/page_key.hpp"

namespace baton::actors {

class PageStore {
 public:
  static constexpr std::size_t header_bytes = 32;

  // Touches no disk.
  PageStore(const std::filesystem::path& storage_dir, std::int64_t limit_bytes);

  // False if the page is missing or damaged. A damaged one is removed, so that it is written again.
  bool read(const msg::PageKey& key, std::span<std::byte> page) const;

  // False if the page is missing.
  bool mark_as_used(const msg::PageKey& key) const;
  // Throws std::system_error.
  void write(const msg::PageKey& key, std::span<const std::byte> page);

 private:
  std::filesystem::path path_of(const msg::PageKey& key) const;

  std::filesystem::path folder_;
  PageQuota quota_;
};

// What keys the hashes of all who share the folder. The first to come makes it. Throws std::system_error.
std::string storage_secret(const std::filesystem::path& storage_dir);
std::string random_secret();

}  // namespace baton::actors
