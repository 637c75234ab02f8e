#include "actors/rank/page_pool.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace baton::actors {

PageLease::PageLease(PagePool& pool, std::vector<PageId> pages) : pool_(pool), pages_(std::move(pages)) {}

PageLease::PageLease(PageLease&& other) noexcept
    : pool_(other.pool_), pages_(std::exchange(other.pages_, {})) {}

// Returns the last page first, so that a page is evicted before the earlier pages that it depends on.
PageLease::~PageLease() {
  for (auto page = pages_.rbegin(); page != pages_.rend(); ++page) pool_.give_back(*page);
}

bool PageLease::try_grow() {
  if (pool_.available() == 0) return false;
  pages_.push_back(pool_.take());
  return true;
}

void PageLease::share(int index, const msg::PageKey& key) {
  pool_.give_back(std::exchange(pages_[index], pool_.share(key)));
}

PageLease PageLease::split_off(int pages) {
  std::vector<PageId> last(pages_.end() - pages, pages_.end());
  pages_.resize(pages_.size() - pages);
  return {pool_, std::move(last)};
}

msg::PageKeys PagePool::resumable(msg::PageKeys matched, int state_pages) const {
  return msg::resumable(matched, state_pages, [this](const msg::PageKey& key) { return has(key); });
}

bool PagePool::is_any_copied(std::span<const PageId> pages) const {
  return std::ranges::any_of(pages, [this](PageId page) { return is_copied(page); });
}

msg::PageKeys PagePool::match(msg::PageKeys keys) const {
  return {keys.begin(), std::ranges::find_if_not(keys, [this](const msg::PageKey& key) { return has(key); })};
}

std::optional<PageLease> PagePool::try_lease(int pages, msg::PageKeys shared) {
  const auto is_leased = [this](const msg::PageKey& key) { return at(by_key_.at(key)).leases > 0; };
  if (pages - std::ranges::count_if(shared, is_leased) > available()) return std::nullopt;
  std::vector<PageId> taken;
  taken.reserve(pages);
  for (const msg::PageKey& key : shared) taken.push_back(share(key));
  while (std::ssize(taken) < pages) taken.push_back(take());
  return PageLease(*this, std::move(taken));
}

void PagePool::publish(PageId page, const msg::PageKey& key) {
  if (!by_key_.try_emplace(key, page).second) return;
  assert(!at(page).key);
  at(page).key = key;
  changed_.push_back(key);
}

void PagePool::forget(const msg::PageKey& key) {
  if (!has(key)) return;
  const PageId page = page_of(key);
  unpublish(page);
  if (at(page).leases > 0) return;
  idle_.remove(static_cast<int>(page));
  free_.push(page);
}

void PagePool::flush() {
  for (const Page& page : pages_) {
    if (page.key) forget(msg::PageKey(*page.key));
  }
}

void PagePool::retell_keys() {
  for (const Page& page : pages_) {
    if (page.key) changed_.push_back(*page.key);
  }
}

PageId PagePool::take() {
  PageId page{static_cast<int>(pages_.size())};
  if (!free_.empty()) {
    page = free_.top();
    free_.pop();
  } else if (std::ssize(pages_) < total_) {
    pages_.emplace_back();
  } else {
    page = PageId{idle_.coldest().value()};
    idle_.remove(static_cast<int>(page));
    evictions_.push_back({at(page).key.value(), page});
    unpublish(page);
  }
  at(page).leases = 1;
  return page;
}

PageId PagePool::share(const msg::PageKey& key) {
  const PageId page = by_key_.at(key);
  if (at(page).leases++ == 0) idle_.remove(static_cast<int>(page));
  return page;
}

void PagePool::give_back(PageId page) {
  if (--at(page).leases > 0) return;
  if (at(page).key) {
    idle_.add_warmest(static_cast<int>(page));
  } else {
    free_.push(page);
  }
}

void PagePool::unpublish(PageId page) {
  changed_.push_back(std::exchange(at(page).key, std::nullopt).value());
  by_key_.erase(changed_.back());
}

msg::PoolState PagePool::snapshot() const {
  msg::PoolState state;
  state.set_changed_keys(msg::as_field(changed_));
  state.set_pages_ever_used(static_cast<int>(pages_.size()));
  const auto add = [&](int number) {
    state.add_pages(number);
    state.mutable_keys()->append(msg::as_field(pages_[number].key.value()));
  };
  for (auto idle = idle_.coldest(); idle; idle = idle_.warmer_than(*idle)) add(*idle);
  for (int number = 0; number < std::ssize(pages_); ++number) {
    if (pages_[number].key && pages_[number].leases > 0) add(number);
  }
  return state;
}

std::vector<PageLease> PagePool::restore(const msg::PoolState& state,
                                         std::vector<std::vector<PageId>> leases) {
  pages_.resize(state.pages_ever_used());
  std::vector<PageLease> restored;
  for (std::vector<PageId>& pages : leases) {
    for (const PageId page : pages) at(page).leases += 1;
    restored.push_back(PageLease(*this, std::move(pages)));
  }
  for (int index = 0; index < state.pages_size(); ++index) {
    const PageId page{state.pages(index)};
    publish(page, msg::keys_in(state.keys())[index]);
    if (at(page).leases == 0) idle_.add_warmest(state.pages(index));
  }
  const msg::PageKeys changed = msg::keys_in(state.changed_keys());
  changed_.assign(changed.begin(), changed.end());
  for (int number = 0; number < std::ssize(pages_); ++number) {
    if (pages_[number].leases == 0 && !pages_[number].key) free_.push(PageId{number});
  }
  return restored;
}

}  // namespace baton::actors
