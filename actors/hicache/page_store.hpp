// The storage tier: a folder that several hosts and clusters may share. It has a subfolder for each cache
// secret, with one file for each page, named by the page's key. docs/cache.md gives the format. One thread
// may call read() while another thread calls everything else.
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

  // Does not touch the disk. `own_folder` is the name of the subfolder for this cluster's cache secret.
  PageStore(const std::filesystem::path& storage_dir, const std::string& own_folder,
            std::int64_t limit_bytes);

  void announce_size() { quota_.announce(); }

  // False if the page is missing or damaged. A damaged file is removed, so that the page is written again.
  bool read(const msg::PageKey& key, std::span<std::byte> page) const;

  // False if the page is missing.
  bool mark_as_used(const msg::PageKey& key) const;
  // These three throw std::system_error.
  void write(const msg::PageKey& key, std::span<const std::byte> page);
  void remove(const msg::PageKey& key) const;
  // Removes this store's own pages, and the pages that are outside every secret's subfolder.
  void remove_all();

 private:
  // Pages directly in this folder, outside every secret's subfolder, are read too.
  std::filesystem::path all_pages_;
  std::filesystem::path own_pages_;
  PageQuota quota_;
};

// The secret from which all users of the folder derive their page keys. The first user creates it. Throws
// NotPrivateError or std::system_error.
std::string storage_secret(const std::filesystem::path& storage_dir);
std::string random_secret();

}  // namespace baton::actors
