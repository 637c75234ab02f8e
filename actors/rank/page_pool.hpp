// A group's KV pages, by number, and the device tier of the prefix cache. Each rank has the same numbers, and
// only the leader deals them out.
//
// A full page can be published under its key. Other sequences may then share it, and it stays cached after
// its last lease, until no free page is left.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/hicache/recency.hpp"
#include "messages/cache_state.pb.h"
#include "messages/page_key.hpp"

namespace baton::actors {

enum class PageId : std::int32_t {};

class PagePool;

// The only way to hold pages. However a sequence ends, they go back when this does.
class [[nodiscard]] PageLease {
 public:
  PageLease(PageLease&& other) noexcept;
  PageLease& operator=(PageLease&&) = delete;
  ~PageLease();

  std::span<const PageId> pages() const { return pages_; }
  int size() const { return static_cast<int>(pages_.size()); }

  // False if the pool has no page left.
  bool try_grow();
  // Trades a page that was never used for the cached one of this key.
  void share(int index, const msg::PageKey& key);
  // Gives its last pages a lease of their own.
  PageLease split_off(int pages);

 private:
  friend PagePool;
  PageLease(PagePool& pool, std::vector<PageId> pages);

  PagePool& pool_;
  std::vector<PageId> pages_;
};

// Gives out the lowest free page first, and then the cached one that was used longest ago.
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
  // The longest start of `keys` that is cached.
  msg::PageKeys match(msg::PageKeys keys) const;
  // The longest start of such a match that a sequence can go on from.
  msg::PageKeys resumable(msg::PageKeys matched, int state_pages) const;
  PageId page_of(const msg::PageKey& key) const { return by_key_.at(key); }

  // Its first pages are the cached ones of `shared`, which is a match.
  std::optional<PageLease> try_lease(int pages, msg::PageKeys shared);

  // Does nothing if some page has this key already.
  void publish(PageId page, const msg::PageKey& key);
  // Does nothing if none has.
  void forget(const msg::PageKey& key);
  void flush();

  // While a page is copied to or from the host it may change hands, but its new holder must leave it alone.
  void begin_copy(PageId page) { at(page).copies += 1; }
  void end_copy(PageId page) { at(page).copies -= 1; }
  bool is_copied(PageId page) const { return pages_[static_cast<int>(page)].copies > 0; }
  bool is_any_copied(std::span<const PageId> pages) const;

  // Since the last call. An evicted page keeps its content until its new holder writes it.
  std::vector<Eviction> take_evictions() { return std::exchange(evictions_, {}); }
  std::vector<msg::PageKey> take_changed_keys() { return std::exchange(changed_, {}); }
  // Makes every cached key count as changed.
  void retell_keys();

  msg::PoolState snapshot() const;
  // Makes the cache and the leases of a snapshot again, in a new pool.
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
  std::vector<Page> pages_;  // Those that were ever used.
  std::priority_queue<PageId, std::vector<PageId>, std::greater<>> free_;
  Recency idle_;  // Cached, and without a lease.
  std::unordered_map<msg::PageKey, PageId> by_key_;
  std::vector<Eviction> evictions_;    // Empty between messages.
  std::vector<msg::PageKey> changed_;  // The same.
};

}  // namespace baton::actors
