// Spells a Unicode property for PCRE2 so that it also has the characters that are newer than PCRE2's tables.
#pragma once

#include <string>
#include <string_view>

namespace baton::model {

// The general category, such as Lu.
std::string_view category_of(char32_t code_point);

// The inside of a character class. The property is a general category, such as L or Lu, or Alphabetic.
// The complement of Alphabetic is not supported.
std::string class_of_property(std::string_view property, bool is_complement);

// The inside of the class of characters that the Digits step takes for numbers.
std::string class_of_digits_step();

// Whether PCRE2's own tables may be wrong about a character of this text, which is valid UTF-8.
bool has_recent_character(std::string_view text);

}  // namespace baton::model
