// Words pass from one stage of the tokenizer to the next in batches, which spreads the cost of a call.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "model/text/tokenizer/pace.hpp"

namespace baton::model {

// Its views last only for the visit.
struct Words {
  static constexpr std::size_t most = 192;

  std::span<const std::string_view> list;  // Each is valid UTF-8, and not empty.
  std::string_view source;                 // Holds every word, so a reader may look past a word's end.
  bool is_first = false;  // Whether nothing at all comes before the first word, not even an added token.
};

using VisitWords = std::function<void(const Words&)>;

// Gathers words, and visits them whenever it is full. Its owner flushes it after the last word.
class WordBatch {
 public:
  WordBatch(std::string_view source, bool is_first, Pace& pace, const VisitWords& visit)
      : source_(source), is_first_(is_first), pace_(pace), visit_(visit) {}

  void add(std::string_view word) {
    list_[count_++] = word;
    if (count_ == list_.size()) flush();
  }

  // Adds the words from `text` to each later start, where bit i stands for text[i]. Gives the last start.
  const char* add_between(const char* text, std::uint64_t starts) {
    if (count_ + 64 > list_.size()) flush();
    std::string_view* word = &list_[count_];
    const char* start = text;
    for (; starts != 0; starts &= starts - 1) {
      const char* end = text + std::countr_zero(starts);
      *word++ = {start, static_cast<std::size_t>(end - start)};
      start = end;
    }
    count_ = static_cast<unsigned>(word - list_.data());
    if (count_ == list_.size()) flush();
    return start;
  }

  void flush() {
    if (count_ == 0) return;
    pace_.spend(count_);
    visit_({{list_.data(), std::exchange(count_, 0)}, source_, std::exchange(is_first_, false)});
  }

 private:
  std::string_view source_;
  bool is_first_;
  Pace& pace_;
  const VisitWords& visit_;
  unsigned count_ = 0;
  std::array<std::string_view, Words::most> list_;
};

}  // namespace baton::model
