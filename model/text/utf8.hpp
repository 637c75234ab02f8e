// Reading, writing and repairing UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace baton::model {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

// Some editors start a UTF-8 file with a byte-order mark, which is no part of its text.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

// Replaces each maximal ill-formed sequence with U+FFFD, as Python and Rust do.
std::string valid_utf8(std::string_view bytes);
bool is_valid_utf8(std::string_view bytes);

// How many bytes at the end start a character that further bytes could still finish: 0 to 3.
std::size_t unfinished_utf8_bytes(std::string_view bytes);

// These take text that is valid and not empty.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);
char32_t first_code_point(std::string_view text);

std::string to_utf8(char32_t code_point);

// Unicode's White_Space property.
bool is_white_space(char32_t code_point);

// Calls `visit` with each character of valid text, as a view.
template <typename Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const std::string_view character = first_character(text);
    visit(character);
    text.remove_prefix(character.size());
  }
}

// Valid text without the code points at its start, or at its end, for which `matches` holds.
template <typename Matches>
std::string_view trim_start(std::string_view text, const Matches& matches) {
  while (!text.empty() && matches(first_code_point(text))) text.remove_prefix(first_character(text).size());
  return text;
}

template <typename Matches>
std::string_view trim_end(std::string_view text, const Matches& matches) {
  while (!text.empty() && matches(first_code_point(last_character(text)))) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

}  // namespace baton::model
