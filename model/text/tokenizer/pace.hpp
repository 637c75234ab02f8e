// Counts the work of one call to the tokenizer, and asks the caller at intervals whether to go on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

namespace baton::model {

// Unwinds the stages when a limit is reached. It never leaves the tokenizer.
struct EncodingStopped {};

class Pace {
 public:
  // A stage that passes over a long text does so in blocks of this many bytes.
  static constexpr std::size_t block = 4096;

  Pace() = default;
  explicit Pace(std::function<bool()> go_on) : go_on_(std::move(go_on)) {}

  // A unit is one byte scanned, and at most about 20 ns. Slower work spends several units a byte.
  void spend(std::size_t units) {
    spent_ += units;
    if (spent_ >= interval) [[unlikely]]
      ask();
  }

  // Where `needle` first starts at or after `from`, or else the size of the text.
  std::size_t find(std::string_view text, std::string_view needle, std::size_t from) {
    for (; from < text.size(); from += block) {
      const std::size_t found = text.substr(from, block + needle.size() - 1).find(needle);
      spend(std::min(found, block) + 1);
      if (found != std::string_view::npos) return from + found;
    }
    return text.size();
  }

 private:
  static constexpr std::size_t interval = 1 << 16;

  [[gnu::noinline]] void ask() {
    spent_ = 0;
    if (go_on_ && !go_on_()) throw EncodingStopped{};
  }

  std::function<bool()> go_on_;
  std::size_t spent_ = 0;
};

}  // namespace baton::model
