#include "actors/front/admission/cache_map.hpp"

#include <algorithm>
#include <vector>

namespace baton::actors {

void CacheMap::note_load(const msg::GroupLoad& load) {
  auto& cached = groups_[load.group()];
  for (const msg::PageKey& key : msg::keys_in(load.keys_cached())) cached.insert(key);
  for (const msg::PageKey& key : msg::keys_in(load.keys_evicted())) cached.erase(key);
}

int CacheMap::match(const std::string& group, msg::PageKeys keys) const {
  const auto& cached = groups_.at(group);
  const auto is_cached = [&](const msg::PageKey& key) { return cached.contains(key); };
  return static_cast<int>(std::ranges::find_if_not(keys, is_cached) - keys.begin());
}

int CacheMap::resumable(const msg::GroupShape& group, msg::PageKeys matched) const {
  const auto& cached = groups_.at(group.name());
  const auto is_cached = [&](const msg::PageKey& key) { return cached.contains(key); };
  return static_cast<int>(msg::resumable(matched, group.state_pages(), is_cached).size());
}

msg::CacheMapState CacheMap::snapshot() const {
  msg::CacheMapState state;
  for (const auto& [name, cached] : groups_) {
    std::vector<msg::PageKey> keys(cached.begin(), cached.end());
    std::ranges::sort(keys);
    auto& group = *state.add_groups();
    group.set_name(name);
    group.set_keys(msg::as_field(keys));
  }
  return state;
}

void CacheMap::restore(const msg::CacheMapState& state) {
  for (const auto& group : state.groups()) {
    const msg::PageKeys keys = msg::keys_in(group.keys());
    groups_[group.name()].insert(keys.begin(), keys.end());
  }
}

}  // namespace baton::actors
