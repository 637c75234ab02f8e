// An LRU cache of grammars, keyed by their text.
#pragma once

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <string>

namespace baton::model {

// Safe from any thread.
template <class Value>
class GrammarCache {
 public:
  explicit GrammarCache(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  std::optional<Value> find(const std::string& text) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(entries_, text, &Entry::text);
    if (found == entries_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found);
    return found->value;
  }

  void add(const std::string& text, Value value, std::size_t value_bytes) {
    const std::lock_guard lock(mutex_);
    entries_.push_front({text, std::move(value), text.size() + value_bytes});
    bytes_ += entries_.front().bytes;
    while (entries_.size() > most_entries || bytes_ > most_bytes_) {
      bytes_ -= entries_.back().bytes;
      entries_.pop_back();
    }
  }

 private:
  static constexpr std::size_t most_entries = 256;

  struct Entry {
    std::string text;
    Value value;
    std::size_t bytes;
  };

  std::size_t most_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
  std::size_t bytes_ = 0;
};

}  // namespace baton::model
