#include "actors/front/admission/cache_map.hpp"

#include <algorithm>

namespace baton::actors {

void CacheMap::note_load(int group, const msg::GroupLoad& load) {
  const int holder = holder_for(group);
  add(holder, msg::keys_in(load.keys_cached()));
  for (const msg::PageKey& key : msg::keys_in(load.keys_evicted())) {
    const auto page = pages_.find(key);
    if (page == pages_.end()) continue;
    const auto own = std::ranges::find(page->second, holder);
    if (own == page->second.end()) continue;
    page->second.erase(own);
    holders_[holder].pages -= 1;
    if (page->second.empty()) pages_.erase(page);
  }
}

void CacheMap::forget(int group) {
  if (group >= std::ssize(current_) || current_[group] < 0) return;
  Holder& holder = holders_[std::exchange(current_[group], -1)];
  holder.group = -1;
  forgotten_pages_ += holder.pages;
  if (2 * forgotten_pages_ >= pages_.size()) remove_forgotten();
}

std::vector<int> CacheMap::match(int groups, msg::PageKeys keys) const {
  std::vector<int> matched(groups);
  bool is_any_left = true;
  for (int position = 0; is_any_left && position < std::ssize(keys); ++position) {
    const auto page = pages_.find(keys[position]);
    if (page == pages_.end()) break;
    is_any_left = false;
    for (const int holder : page->second) {
      const int group = holders_[holder].group;
      if (group < 0 || matched[group] != position) continue;
      matched[group] += 1;
      is_any_left = true;
    }
  }
  return matched;
}

int CacheMap::resumable(int group, int state_pages, msg::PageKeys matched) const {
  if (state_pages == 0) return static_cast<int>(matched.size());
  const auto is_cached = [&](const msg::PageKey& key) {
    const auto page = pages_.find(key);
    return page != pages_.end() && std::ranges::count(page->second, current_[group]) > 0;
  };
  return static_cast<int>(msg::resumable(matched, state_pages, is_cached).size());
}

int CacheMap::holder_for(int group) {
  if (group >= std::ssize(current_)) current_.resize(group + 1, -1);
  if (current_[group] < 0) {
    current_[group] = static_cast<int>(holders_.size());
    holders_.push_back({group});
  }
  return current_[group];
}

void CacheMap::add(int holder, msg::PageKeys keys) {
  for (const msg::PageKey& key : keys) {
    auto& holders = pages_[key];
    if (std::ranges::count(holders, holder) > 0) continue;
    holders.push_back(holder);
    holders_[holder].pages += 1;
  }
}

void CacheMap::remove_forgotten() {
  const auto is_forgotten = [this](int holder) { return holders_[holder].group < 0; };
  for (auto page = pages_.begin(); page != pages_.end();) {
    auto& holders = page->second;
    holders.erase(std::remove_if(holders.begin(), holders.end(), is_forgotten), holders.end());
    const auto visited = page++;
    if (holders.empty()) pages_.erase(visited);
  }
  forgotten_pages_ = 0;
}

msg::CacheMapState CacheMap::snapshot() const {
  std::vector<std::vector<msg::PageKey>> by_group(current_.size());
  for (const auto& [key, holders] : pages_) {
    for (const int holder : holders) {
      if (holders_[holder].group >= 0) by_group[holders_[holder].group].push_back(key);
    }
  }
  msg::CacheMapState state;
  for (std::vector<msg::PageKey>& keys : by_group) {
    std::ranges::sort(keys);
    state.add_groups()->set_keys(msg::as_field(keys));
  }
  return state;
}

void CacheMap::restore(const msg::CacheMapState& state) {
  for (int group = 0; group < state.groups_size(); ++group)
    add(holder_for(group), msg::keys_in(state.groups(group).keys()));
}

}  // namespace baton::actors
