// The allocator of a group's KV pages, and the device tier of the prefix cache. Page numbers are the same on
// every rank, and only the leader allocates them.
//
// A full page can be published under its key. Other sequences may then share the page. It stays cached after
// its last lease ends, and is evicted only when no free page is left.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/hicache/lru_list.hpp"
#include "messages/cache_state.pb.h"
#include "messages/page_key.hpp"

namespace baton::actors {

enum class PageId : std::int32_t {};

class PagePool;

// A lease is the only way to hold pages. Its destructor returns them to the pool, however the sequence ends.
class [[nodiscard]] PageLease {
 public:
  PageLease(PageLease&& other) noexcept;
  PageLease& operator=(PageLease&&) = delete;
  ~PageLease();

  std::span<const PageId> pages() const { return pages_; }
  int size() const { return static_cast<int>(pages_.size()); }

  // False if the pool has no page left.
  bool try_grow();
  // Replaces the page at `index`, which must not have been used yet, with the cached page that has this key.
  void share(int index, const msg::PageKey& key);
  // Moves the last `pages` pages into a new lease.
  PageLease split_off(int pages);

 private:
  friend PagePool;
  PageLease(PagePool& pool, std::vector<PageId> pages);

  PagePool& pool_;
  std::vector<PageId> pages_;
};

// Allocates the lowest free page first. With no page free, it evicts the least recently used cached page.
class PagePool {
 public:
  struct Eviction {
    msg::PageKey key;
    PageId page;
  };

  explicit PagePool(int pages) : total_(pages) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  int total() const { return total_; }
  int leased() const { return static_cast<int>(pages_.size() - free_.size()) - idle_.size(); }
  int available() const { return total_ - leased(); }
  int cached() const { return static_cast<int>(by_key_.size()); }

  bool has(const msg::PageKey& key) const { return by_key_.contains(key); }
  // The longest prefix of `keys` that is cached.
  msg::PageKeys match(msg::PageKeys keys) const;
  // The longest prefix of such a match that a sequence can resume from: see msg::resumable().
  msg::PageKeys resumable(msg::PageKeys matched, int state_pages) const;
  PageId page_of(const msg::PageKey& key) const { return by_key_.at(key); }

  // Leases `pages` pages in all. The first are the cached pages of `shared`, whose keys must all be cached.
  std::optional<PageLease> try_lease(int pages, msg::PageKeys shared);

  // Does nothing if some page has this key already.
  void publish(PageId page, const msg::PageKey& key);
  // Removes the page with this key from the cache. Does nothing if no page has the key.
  void forget(const msg::PageKey& key);
  void flush();

  // A page may be leased to another sequence while it is copied to or from the host tier, but the new holder
  // must not touch the page until the copy ends.
  void begin_copy(PageId page) { at(page).copies += 1; }
  void end_copy(PageId page) { at(page).copies -= 1; }
  bool is_copied(PageId page) const { return pages_[static_cast<int>(page)].copies > 0; }
  bool is_any_copied(std::span<const PageId> pages) const;

  // Both return what happened since their last call. An evicted page keeps its content until its new holder
  // writes to it.
  std::vector<Eviction> take_evictions() { return std::exchange(evictions_, {}); }
  std::vector<msg::PageKey> take_changed_keys() { return std::exchange(changed_, {}); }
  // Makes every cached key count as changed.
  void retell_keys();

  msg::PoolState snapshot() const;
  // Rebuilds the cache and the leases of a snapshot. The pool must be new.
  std::vector<PageLease> restore(const msg::PoolState& state, std::vector<std::vector<PageId>> leases);

 private:
  friend PageLease;

  struct Page {
    int leases = 0;
    int copies = 0;
    std::optional<msg::PageKey> key;
  };

  Page& at(PageId page) { return pages_[static_cast<int>(page)]; }
  PageId take();
  PageId share(const msg::PageKey& key);
  void give_back(PageId page);
  void unpublish(PageId page);

  int total_;
  std::vector<Page> pages_;  // By page number, for the pages that were ever used.
  std::priority_queue<PageId, std::vector<PageId>, std::greater<>> free_;
  LruList idle_;  // The cached pages that have no lease.
  std::unordered_map<msg::PageKey, PageId> by_key_;
  std::vector<Eviction> evictions_;  // Empty between messages.
  std::vector<msg::PageKey> changed_;
};

}  // namespace baton::actors
