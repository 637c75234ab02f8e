// Reads text in the tokenizer's inner loops: a character at a time without checks, or eight bytes at once.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace baton::model::scanning {

struct Character {
  char32_t code_point;
  std::uint32_t size;  // In bytes.
};

constexpr bool is_ascii(char byte) {
  return static_cast<std::uint8_t>(byte) < 0x80;
}

constexpr bool continues_character(char byte) {
  return (static_cast<std::uint8_t>(byte) & 0xC0U) == 0x80;
}

// `at` starts a character of valid UTF-8.
inline Character read_character(const char* at) {
  const char32_t lead = static_cast<std::uint8_t>(*at);
  const auto tail = [at](int index) { return static_cast<char32_t>(at[index]) & 0x3FU; };
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xE0) return {(lead & 0x1FU) << 6U | tail(1), 2};
  if (lead < 0xF0) return {(lead & 0x0FU) << 12U | tail(1) << 6U | tail(2), 3};
  return {(lead & 0x07U) << 18U | tail(1) << 12U | tail(2) << 6U | tail(3), 4};
}

// Eight bytes of text, with the first in the lowest bits. A test of them sets the top bit of each that
// passes.
using Eight = std::uint64_t;
static_assert(std::endian::native == std::endian::little);

inline constexpr Eight ones = 0x0101010101010101;
inline constexpr Eight top_bits = 0x80 * ones;

inline Eight read_eight(const char* at) {
  Eight bytes = 0;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

// Both bounds are ASCII. With the top bits cleared, neither sum can carry into the next byte.
constexpr Eight bytes_between(Eight bytes, char low, char high) {
  const Eight seven_bits = bytes & ~top_bits;
  return (seven_bits + (0x80 - low) * ones) & ~(seven_bits + (0x7F - high) * ones) & ~bytes & top_bits;
}

constexpr Eight ascii_letters(Eight bytes) {
  return bytes_between(bytes | 0x20 * ones, 'a', 'z');
}

// How many bytes passed a test before the first that failed: 0 to 8.
constexpr int leading_passes(Eight passed) {
  return std::countr_zero(~passed & top_bits) / 8;
}

}  // namespace baton::model::scanning
