// Spells a Unicode property for PCRE2 so that it also has the characters that are newer than PCRE2's tables.
#pragma once

#include <string>
#include <string_view>

namespace baton::model {

// The inside of a character class. The property is a general category, such as L or Lu, or Alphabetic.
// The complement of Alphabetic is not supported.
std::string class_of_property(std::string_view property, bool is_complement);

// Whether PCRE2's own tables may be wrong about a character of this text, which is valid UTF-8.
bool has_recent_character(std::string_view text);

}  // namespace baton::model
