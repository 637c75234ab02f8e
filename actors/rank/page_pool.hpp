// A group's KV pages, by number. Each rank has the same numbers, and only the leader deals them out.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <span>
#include <vector>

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

 private:
  friend PagePool;
  PageLease(PagePool& pool, std::vector<PageId> pages);

  PagePool& pool_;
  std::vector<PageId> pages_;
};

// Gives out the lowest free page first, so a rank touches no more memory than it has needed at once.
class PagePool {
 public:
  explicit PagePool(int pages) : total_(pages) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  int total() const { return total_; }
  int leased() const { return untouched_from_ - static_cast<int>(returned_.size()); }
  int available() const { return total_ - leased(); }

  std::optional<PageLease> try_lease(int pages);

  // Makes the leases of a snapshot again, in a pool that has none.
  std::vector<PageLease> restore(std::vector<std::vector<PageId>> leases);

 private:
  friend PageLease;
  PageId take();

  int total_;
  int untouched_from_ = 0;
  std::priority_queue<PageId, std::vector<PageId>, std::greater<>> returned_;
};

}  // namespace baton::actors
