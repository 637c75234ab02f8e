// Remembers earlier prompts by a few of their page keys, long after any cache has evicted their pages. That
// shows how many misses a larger cache would have turned into hits.
#pragma once

#include <deque>
#include <string>
#include <unordered_set>

#include "messages/page_key.hpp"

namespace baton::actors {

class SeenPrefixes {
 public:
  // The keys of pages 1, 2, 4, 8 and so on, and of the last page.
  static std::string landmarks_of(msg::PageKeys keys) {
    std::string landmarks;
    for (std::size_t pages = 1; pages < keys.size(); pages *= 2) landmarks += msg::as_field(keys[pages - 1]);
    return landmarks + msg::as_field(keys.back());
  }

  void add(msg::PageKeys landmarks) {
    for (const msg::PageKey& key : landmarks) {
      if (known_.insert(key).second) order_.push_back(key);
    }
    for (; order_.size() > most_keys; order_.pop_front()) known_.erase(order_.front());
  }

  // A lower bound on how many of these leading pages were seen before.
  int match(msg::PageKeys keys) const {
    auto pages = static_cast<int>(keys.size());
    while (pages > 0 && !known_.contains(keys[pages - 1])) --pages;
    return pages;
  }

  // The keys, in the form that add() takes.
  std::string snapshot() const {
    std::string keys;
    for (const msg::PageKey& key : order_) keys += msg::as_field(key);
    return keys;
  }

 private:
  static constexpr std::size_t most_keys = 1 << 16;  // About 10,000 prompts.

  std::deque<msg::PageKey> order_;
  std::unordered_set<msg::PageKey> known_;
};

}  // namespace baton::actors
