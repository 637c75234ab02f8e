#include "actors/rank/page_pool.hpp"

#include <cassert>
#include <set>
#include <utility>

namespace baton::actors {

PageLease::PageLease(PagePool& pool, std::vector<PageId> pages) : pool_(pool), pages_(std::move(pages)) {}

PageLease::PageLease(PageLease&& other) noexcept
    : pool_(other.pool_), pages_(std::exchange(other.pages_, {})) {}

PageLease::~PageLease() {
  for (const PageId page : pages_) pool_.returned_.push(page);
}

bool PageLease::try_grow() {
  if (pool_.available() == 0) return false;
  pages_.push_back(pool_.take());
  return true;
}

std::optional<PageLease> PagePool::try_lease(int pages) {
  if (pages > available()) return std::nullopt;
  std::vector<PageId> taken(pages);
  for (PageId& page : taken) page = take();
  return PageLease(*this, std::move(taken));
}

std::vector<PageLease> PagePool::restore(std::vector<std::vector<PageId>> leases) {
  assert(untouched_from_ == 0);
  std::set<PageId> held;
  std::vector<PageLease> restored;
  for (std::vector<PageId>& pages : leases) {
    held.insert(pages.begin(), pages.end());
    restored.push_back(PageLease(*this, std::move(pages)));
  }
  if (!held.empty()) untouched_from_ = static_cast<int>(*held.rbegin()) + 1;
  for (int page = 0; page < untouched_from_; ++page) {
    if (!held.contains(PageId{page})) returned_.push(PageId{page});
  }
  return restored;
}

PageId PagePool::take() {
  if (returned_.empty()) return PageId{untouched_from_++};
  const PageId page = returned_.top();
  returned_.pop();
  return page;
}

}  // namespace baton::actors
