#include "model/text/tokenizer/character_classes.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <bitset>
#include <cassert>

#include "model/text/tokenizer/recent_unicode.hpp"
#include "model/text/tokenizer/scanning.hpp"

namespace baton::model {
namespace {

using recent_unicode::Range;

constexpr char32_t code_point_count = 0x110000;

std::string spell_range(char32_t first, char32_t last) {
  return fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", std::uint32_t{first}, std::uint32_t{last});
}

bool is_within(std::string_view category, std::string_view property) {
  if (property == "Alphabetic") return category.starts_with('L');
  if (property == "LC") return category == "Lu" || category == "Ll" || category == "Lt";
  return category.starts_with(property);
}

// Slow to match, and so only for a class that the new characters have left, which PCRE2 cannot subtract from.
std::string spell_out(std::string_view property, bool is_complement) {
  const auto is_member = [&](char32_t code_point) {
    const std::string_view category = category_of(code_point);
    return category != "Cs" && is_within(category, property) != is_complement;  // PCRE2 refuses surrogates.
  };
  std::string ranges;
  for (char32_t next = 0; next < code_point_count; ++next) {
    const char32_t first = next;
    while (next < code_point_count && is_member(next)) ++next;
    if (next > first) ranges += spell_range(first, next - 1);
  }
  return ranges;
}

}  // namespace

std::string_view category_of(char32_t code_point) {
  const auto& ranges = recent_unicode::categories;
  const auto* range = std::ranges::lower_bound(ranges, code_point, {}, &Range::last);
  if (range != ranges.end() && range->first <= code_point) return range->category;
  return utf8proc_category_string(static_cast<utf8proc_int32_t>(code_point));
}

std::string class_of_property(std::string_view property, bool is_complement) {
  assert(!is_complement || property != "Alphabetic");
  // New characters were Cn, and one mark has gone from Mn to Mc.
  if (is_complement || property == "C" || property == "Cn" || property == "Mn") {
    return spell_out(property, is_complement);
  }
  std::string members = fmt::format("\\p{{{}}}", property);
  for (const Range& range : recent_unicode::categories) {
    if (is_within(range.category, property)) members += spell_range(range.first, range.last);
  }
  if (property != "Alphabetic") return members;
  for (const Range& range : recent_unicode::alphabetic_marks) members += spell_range(range.first, range.last);
  return members;
}

std::string class_of_digits_step() {
  std::string members = "\\p{N}";
  for (const Range& range : recent_unicode::later_numbers) members += spell_range(range.first, range.last);
  return members;
}

bool has_recent_character(std::string_view text) {
  static const auto recent = [] {
    std::bitset<recent_unicode::categories.back().last + 1> bits;
    const auto add = [&](const Range& range) {
      for (char32_t code_point = range.first; code_point <= range.last; ++code_point) bits.set(code_point);
    };
    std::ranges::for_each(recent_unicode::categories, add);
    std::ranges::for_each(recent_unicode::alphabetic_marks, add);
    return bits;
  }();
  constexpr unsigned char least_first_byte = 0xCD;  // Of U+0340 and above.
  return std::ranges::any_of(text, [](const char& byte) {
    if (static_cast<unsigned char>(byte) < least_first_byte) return false;
    const char32_t code_point = scanning::read_character(&byte).code_point;
    return code_point < recent.size() && recent[code_point];
  });
}

}  // namespace baton::model
