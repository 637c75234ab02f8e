#include "model/text/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>

namespace baton::model {
namespace {

constexpr std::size_t max_character_bytes = 4;

bool is_continuation(char byte) {
  return (static_cast<std::uint8_t>(byte) & 0xC0U) == 0x80;
}

// 0 for a byte that starts no character.
std::size_t announced_length(std::uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

// Rules out overlong forms, surrogates and code points past U+10FFFF.
bool allows_second_byte(std::uint8_t lead, std::uint8_t second) {
  if (lead == 0xE0) return second >= 0xA0;
  if (lead == 0xED) return second < 0xA0;
  if (lead == 0xF0) return second >= 0x90;
  if (lead == 0xF4) return second < 0x90;
  return true;
}

// The longest start of some bytes that is, or could become, one character. At least one byte.
struct Prefix {
  std::size_t length;
  std::size_t announced;
};

Prefix scan(std::string_view bytes) {
  const auto lead = static_cast<std::uint8_t>(bytes.front());
  Prefix prefix{.length = 1, .announced = announced_length(lead)};
  const std::size_t end = std::min(prefix.announced, bytes.size());
  if (end < 2 || !allows_second_byte(lead, static_cast<std::uint8_t>(bytes[1]))) return prefix;
  while (prefix.length < end && is_continuation(bytes[prefix.length])) ++prefix.length;
  return prefix;
}

std::size_t valid_length(std::string_view bytes) {
  std::size_t length = 0;
  while (length < bytes.size()) {
    const Prefix prefix = scan(bytes.substr(length));
    if (prefix.length != prefix.announced) break;
    length += prefix.length;
  }
  return length;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (true) {
    const std::size_t length = valid_length(bytes);
    text += bytes.substr(0, length);
    bytes.remove_prefix(length);
    if (bytes.empty()) return text;
    text += replacement_character;
    bytes.remove_prefix(scan(bytes).length);
  }
}

bool is_valid_utf8(std::string_view bytes) {
  return valid_length(bytes) == bytes.size();
}

std::size_t unfinished_utf8_bytes(std::string_view bytes) {
  for (std::size_t count = 1; count < max_character_bytes && count <= bytes.size(); ++count) {
    const Prefix prefix = scan(bytes.substr(bytes.size() - count));
    if (prefix.length == count && prefix.announced > count) return count;
  }
  return 0;
}

std::string_view first_character(std::string_view text) {
  assert(!text.empty());
  std::size_t length = 1;
  while (length < text.size() && is_continuation(text[length])) ++length;
  return text.substr(0, length);
}

std::string_view last_character(std::string_view text) {
  assert(!text.empty());
  std::size_t start = text.size() - 1;
  while (start > 0 && is_continuation(text[start])) --start;
  return text.substr(start);
}

char32_t first_code_point(std::string_view text) {
  utf8proc_int32_t code_point = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       static_cast<utf8proc_ssize_t>(text.size()), &code_point);
  assert(length > 0);
  return static_cast<char32_t>(code_point);
}

std::string to_utf8(char32_t code_point) {
  std::array<utf8proc_uint8_t, max_character_bytes> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point), bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

bool is_white_space(char32_t code_point) {
  if ((code_point >= U'\t' && code_point <= U'\r') || code_point == U'\x85') return true;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code_point));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

}  // namespace baton::model
