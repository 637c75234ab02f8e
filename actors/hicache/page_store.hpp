// The storage tier's folder, which several hosts and clusters may share: a folder for each cache secret, with
// one file for each page, named by its key. docs/cache.md gives the format. One thread may read while another
// does all else.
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

  // Touches no disk. `own_folder` is the name of its cache secret's folder.
  PageStore(const std::filesystem::path& storage_dir, const std::string& own_folder,
            std::int64_t limit_bytes);

  void announce_size() { quota_.announce(); }

  // False if the page is missing or damaged. A damaged one is removed, so that it is written again.
  bool read(const msg::PageKey& key, std::span<std::byte> page) const;

  // False if the page is missing.
  bool mark_as_used(const msg::PageKey& key) const;
  // These three throw std::system_error.
  void write(const msg::PageKey& key, std::span<const std::byte> page);
  void remove(const msg::PageKey& key) const;
  // Its own pages, and those that are in no secret's folder.
  void remove_all();

 private:
  std::filesystem::path all_pages_;  // Pages that lie here, outside any secret's folder, are read too.
  std::filesystem::path own_pages_;
  PageQuota quota_;
};

// What keys the hashes of all who share the folder. The first to come makes it. Throws NotPrivateError or
// std::system_error.
std::string storage_secret(const std::filesystem::path& storage_dir);
std::string random_secret();

}  // namespace baton::actors
