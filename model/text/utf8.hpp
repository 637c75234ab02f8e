// Reading, writing and repairing UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace baton::model {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

// Replaces each maximal ill-formed sequence with U+FFFD, as Python and Rust do.
std::string valid_utf8(std::string_view bytes);

// How many bytes at the end start a character that further bytes could still finish: 0 to 3.
std::size_t unfinished_utf8_bytes(std::string_view bytes);

// These take text that is valid and not empty.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);
char32_t first_code_point(std::string_view text);

std::string to_utf8(char32_t code_point);

// Unicode's White_Space property.
bool is_white_space(char32_t code_point);

}  // namespace baton::model
