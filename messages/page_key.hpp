// The name of a full page of KV: a keyed hash of its tokens and of all those before it. Cores compare keys
// and never hash.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace baton::msg {

struct PageKey {
  std::array<unsigned char, 16> bytes{};

  auto operator<=>(const PageKey&) const = default;
};

using PageKeys = std::span<const PageKey>;

// A message holds keys end to end, in one field of bytes.
inline PageKeys keys_in(const std::string& field) {
  return {reinterpret_cast<const PageKey*>(field.data()), field.size() / sizeof(PageKey)};
}

inline std::string as_field(PageKeys keys) {
  return {reinterpret_cast<const char*>(keys.data()), keys.size_bytes()};
}

inline std::string as_field(const PageKey& key) {
  return as_field(PageKeys(&key, 1));
}

// Those of a prompt's keys that a cache may serve. Its last token is always computed, for its logits.
inline PageKeys reusable(PageKeys keys, int prompt_tokens, int page_tokens) {
  return keys.first(std::min<std::size_t>(keys.size(), (prompt_tokens - 1) / page_tokens));
}

// A group takes a snapshot after every so many pages, among others. For DeepSeek-V4 that is 8,192 tokens, and
// adds an eighth to the cache.
inline constexpr int state_checkpoint_interval = 32;

// A snapshot of the state at a page's end is cached as further pages, whose keys follow from that page's.
inline std::vector<PageKey> state_checkpoint_keys(const PageKey& page, int state_pages) {
  std::vector<PageKey> keys(state_pages, page);
  for (int index = 0; index < state_pages; ++index) keys[index].bytes.front() ^= index + 1;
  return keys;
}

// These pages, and the snapshots that may follow any of them.
inline std::vector<PageKey> with_state_checkpoints(PageKeys pages, int state_pages) {
  std::vector<PageKey> keys(pages.begin(), pages.end());
  for (const PageKey& page : pages) {
    for (const PageKey& key : state_checkpoint_keys(page, state_pages)) keys.push_back(key);
  }
  return keys;
}

// The longest start of these cached pages that a sequence can go on from: with state, one that ends at a
// snapshot.
template <class IsCached>
PageKeys resumable(PageKeys cached, int state_pages, const IsCached& is_cached) {
  while (!cached.empty() &&
         !std::ranges::all_of(state_checkpoint_keys(cached.back(), state_pages), is_cached)) {
    cached = cached.first(cached.size() - 1);
  }
  return cached;
}

// How many pages two sequences have in common. Once their keys differ, they differ for good.
inline int common_pages(PageKeys left, PageKeys right) {
  const PageKeys both = left.first(std::min(left.size(), right.size()));
  if (both.empty() || left.front() != right.front()) return 0;
  const auto is_common = [&](const PageKey& key) { return key == right[&key - both.data()]; };
  return static_cast<int>(std::partition_point(both.begin(), both.end(), is_common) - both.begin());
}

}  // namespace baton::msg

// A key is a hash already, and one that no client can steer.
template <>
struct std::hash<baton::msg::PageKey> {
  std::size_t operator()(const baton::msg::PageKey& key) const noexcept {
    std::size_t word = 0;
    std::memcpy(&word, key.bytes.data(), sizeof word);
    return word;
  }
};
