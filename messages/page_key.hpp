// Page keys. A key names a full page of KV: it is a keyed hash of the page's tokens and of all the tokens
// before them. Edges compute keys, and cores only compare them.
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

// A message holds a list of keys concatenated in one bytes field.
inline PageKeys keys_in(const std::string& field) {
  return {reinterpret_cast<const PageKey*>(field.data()), field.size() / sizeof(PageKey)};
}

inline std::string as_field(PageKeys keys) {
  return {reinterpret_cast<const char*>(keys.data()), keys.size_bytes()};
}

inline std::string as_field(const PageKey& key) {
  return as_field(PageKeys(&key, 1));
}

// The keys of the pages that a prompt may take from a cache. The prompt's last token is always computed, for
// its logits, so the page that holds it is left out.
inline PageKeys reusable(PageKeys keys, int prompt_tokens, int page_tokens) {
  return keys.first(std::min<std::size_t>(keys.size(), (prompt_tokens - 1) / page_tokens));
}

// A group takes a state checkpoint after every this many pages, and at a few other positions (see
// actors/rank/state_checkpoints.hpp). So such checkpoints add at most a quarter to the cache.
constexpr int state_checkpoint_interval(int state_pages) {
  return std::max(32, 4 * state_pages);
}

// A checkpoint of the model's state at the end of a page is cached as `state_pages` more pages. Their keys
// are derived from that page's key.
inline PageKey state_checkpoint_key(PageKey page, int index) {
  page.bytes[0] ^= (index + 1) % 256;
  page.bytes[1] ^= (index + 1) / 256;
  return page;
}

inline std::vector<PageKey> state_checkpoint_keys(const PageKey& page, int state_pages) {
  std::vector<PageKey> keys(state_pages);
  for (int index = 0; index < state_pages; ++index) keys[index] = state_checkpoint_key(page, index);
  return keys;
}

// The keys of these pages, and of the state checkpoint that may follow each page.
inline std::vector<PageKey> with_state_checkpoints(PageKeys pages, int state_pages) {
  std::vector<PageKey> keys(pages.begin(), pages.end());
  for (const PageKey& page : pages) {
    for (const PageKey& key : state_checkpoint_keys(page, state_pages)) keys.push_back(key);
  }
  return keys;
}

// The longest prefix of these cached pages that a sequence can resume from. For a model with state, the
// prefix must end at a cached state checkpoint.
template <class IsCached>
PageKeys resumable(PageKeys cached, int state_pages, const IsCached& is_cached) {
  const auto has_checkpoint = [&](const PageKey& page) {
    int found = 0;
    while (found < state_pages && is_cached(state_checkpoint_key(page, found))) ++found;
    return found == state_pages;
  };
  while (!cached.empty() && !has_checkpoint(cached.back())) cached = cached.first(cached.size() - 1);
  return cached;
}

// How many leading pages two sequences have in common. After the first keys that differ, all later keys
// differ too, so a binary search works.
inline int common_pages(PageKeys left, PageKeys right) {
  const PageKeys both = left.first(std::min(left.size(), right.size()));
  if (both.empty() || left.front() != right.front()) return 0;
  const auto is_common = [&](const PageKey& key) { return key == right[&key - both.data()]; };
  return static_cast<int>(std::partition_point(both.begin(), both.end(), is_common) - both.begin());
}

}  // namespace baton::msg

// A key is already a hash, and no client can choose its value, so its first bytes are enough.
template <>
struct std::hash<baton::msg::PageKey> {
  std::size_t operator()(const baton::msg::PageKey& key) const noexcept {
    std::size_t word = 0;
    std::memcpy(&word, key.bytes.data(), sizeof word);
    return word;
  }
};
