// Sets of Unicode code points. No set holds a surrogate, since UTF-8 cannot.
#pragma once

#include <compare>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace baton::model::grammar {

inline constexpr char32_t last_code_point = 0x10ffff;

struct Range {
  char32_t first;
  char32_t last;

  auto operator<=>(const Range&) const = default;
};

class CharacterSet {
 public:
  CharacterSet() = default;
  explicit CharacterSet(std::vector<Range> ranges);
  CharacterSet(std::initializer_list<Range> ranges) : CharacterSet(std::vector(ranges)) {}

  static CharacterSet all() { return {{0, last_code_point}}; }

  // Ascending, and with a gap between any two.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool has(char32_t character) const;

  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet operator&(const CharacterSet& other) const { return ~(~*this | ~other); }
  CharacterSet operator~() const;

 private:
  std::vector<Range> ranges_;
};

// All that \d and \w match in Python or Rust. Unassigned code points count, as a newer Unicode may assign
// them.
const CharacterSet& unicode_digits();
const CharacterSet& unicode_word_characters();

// What \p{name} matches. Throws Unenforceable for an unknown name.
CharacterSet unicode_property(const std::string& name);

// Adds the other case of each letter, where neither of the two is past `last`.
CharacterSet in_both_cases(const CharacterSet& set, char32_t last);

// Throws GrammarError unless the text is UTF-8.
std::u32string code_points_of(std::string_view text);
std::string utf8_of(std::u32string_view text);

}  // namespace baton::model::grammar
