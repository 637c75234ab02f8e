// Remembers the tokens of the words that one text has had so far.
//
// A cache lasts for one call. If calls shared one, their timing would tell a user which words others had
// sent.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/tokenizer/word_key.hpp"

namespace baton::model {

// Each key has one set of two entries, so words that collide on purpose can only cause misses.
class WordCache {
 public:
  static constexpr std::size_t most_word_bytes = 255;
  static constexpr std::size_t inline_tokens = 3;

  struct Entry {
    WordKey key{};
    std::uint32_t count = 0;
    // The tokens of a short word, if they fit. Otherwise the first number is where the tokens start among the
    // text's tokens, and for a long word the second is where its spelling is kept.
    std::array<Token, inline_tokens> numbers{};
  };

  // Prose and code have a new word in about every 100 bytes, and clearing a larger table would cost more
  // than it saves.
  explicit WordCache(std::size_t text_bytes)
      : sets_(std::bit_ceil(std::clamp<std::size_t>(text_bytes / 128, 2, most_sets))),
        shift_(64 - std::countr_zero(sets_.size())) {}

  // For a word that is too long for a key of its own. Two such words may have the same key.
  static WordKey long_key(std::string_view word) {
    return {std::hash<std::string_view>()(word), word.size() << 56U};
  }

  // g++ drops the call of a function that only prefetches, unless it is inlined first.
  [[gnu::always_inline]] void prefetch(const WordKey& key) const {
    __builtin_prefetch(&sets_[key.hash() >> shift_]);
  }

  // The key's entry if it has one, and otherwise some other entry.
  const Entry& probe(const WordKey& key) const {
    const auto& entries = sets_[key.hash() >> shift_].entries;
    return entries[static_cast<std::size_t>(entries[1].key == key)];
  }

  bool spells(const Entry& entry, std::string_view long_word) const {
    return std::string_view(spellings_).substr(entry.numbers[1], long_word.size()) == long_word;
  }

  void add(Entry entry, std::string_view word) {
    if (word.size() > WordKey::most_bytes) {
      if (spellings_.size() + word.size() > most_spelling_bytes) {
        std::ranges::fill(sets_, Set{});
        spellings_.clear();
      }
      entry.numbers[1] = static_cast<Token>(spellings_.size());
      spellings_ += word;
    }
    auto& entries = sets_[entry.key.hash() >> shift_].entries;
    entries[1] = entries[0];
    entries[0] = entry;
  }

 private:
  // 1 MiB each.
  static constexpr std::size_t most_sets = 1 << 14;
  static constexpr std::size_t most_spelling_bytes = 1 << 20;

  struct alignas(64) Set {
    std::array<Entry, 2> entries;  // The newer one is first.
  };

  std::vector<Set> sets_;
  unsigned shift_;
  std::string spellings_;
};

}  // namespace baton::model
