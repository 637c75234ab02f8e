// A short word as two integers, so that a table can hash and compare it without a loop.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "model/text/tokenizer/scanning.hpp"

namespace baton::model {

// The word's bytes, then zeros, and its size in the last byte. No word has the key of all zeros.
struct WordKey {
  static constexpr std::size_t most_bytes = 15;

  std::uint64_t low;
  std::uint64_t high;

  // Reads 16 bytes at `at`, and keeps the first `size`, which is at most `most_bytes`.
  static WordKey read(const char* at, std::size_t size) {
    static constexpr auto masks = [] {
      std::array<char, 32> bytes{};
      for (std::size_t index = 0; index < 16; ++index) bytes[index] = '\xFF';
      return bytes;
    }();
    using scanning::read_eight;
    const char* mask = &masks[16 - size];
    return {read_eight(at) & read_eight(mask), (read_eight(at + 8) & read_eight(mask + 8)) | size << 56U};
  }

  static WordKey of(std::string_view word) {
    std::array<char, 16> padded{};
    std::memcpy(padded.data(), word.data(), word.size());
    return read(padded.data(), word.size());
  }

  bool operator==(const WordKey& other) const { return ((low ^ other.low) | (high ^ other.high)) == 0; }

  // Tables use its top bits, which depend on every byte. The multipliers are odd and otherwise arbitrary.
  std::uint64_t hash() const { return (low ^ (low >> 29U) ^ high * 0xD6E8FEB86659FD93) * 0x9E3779B97F4A7C15; }
};

}  // namespace baton::model
