#include "model/text/grammar/schema/character_set.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <utility>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/utf8.hpp"

namespace baton::model::grammar {
namespace {

constexpr Range surrogates{0xd800, 0xdfff};

template <class Test>
CharacterSet in_categories(const Test& test) {
  std::vector<Range> ranges;
  for (char32_t character = 0; character <= last_code_point; ++character) {
    const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
    if (category != UTF8PROC_CATEGORY_CN && !test(category)) continue;
    if (ranges.empty() || ranges.back().last + 1 != character) ranges.push_back({character, character});
    ranges.back().last = character;
  }
  return CharacterSet(std::move(ranges));
}

std::string every_character() {
  std::u32string text;
  for (char32_t character = 0; character <= last_code_point; ++character) {
    if (character < surrogates.first || character > surrogates.last) text += character;
  }
  return utf8_of(text);
}

// PCRE2 has Unicode's tables, but they can be read only by matching characters against them.
CharacterSet look_up_property(const std::string& name) {
  const std::string pattern = fmt::format("\\p{{{}}}++", name);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF, &error, &offset,
                    nullptr),
      pcre2_code_free);
  if (!code) throw Unenforceable(fmt::format("the Unicode property '{}' is unknown", name));
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

  static const std::string text = every_character();
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
  std::vector<Range> ranges;
  for (offset = 0; pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                               PCRE2_NO_UTF_CHECK, match.get(), nullptr) > 0;
       offset = span[1]) {
    const std::u32string run = code_points_of(std::string_view(text).substr(span[0], span[1] - span[0]));
    ranges.push_back({run.front(), run.back()});
  }
  return CharacterSet(std::move(ranges));
}

std::vector<std::pair<char32_t, char32_t>> find_case_pairs() {
  constexpr utf8proc_int32_t past_cased_letters = 0x20000;
  std::vector<std::pair<char32_t, char32_t>> pairs;
  for (utf8proc_int32_t letter = 0; letter < past_cased_letters; ++letter) {
    for (const utf8proc_int32_t other : {utf8proc_tolower(letter), utf8proc_toupper(letter)}) {
      if (other != letter) pairs.emplace_back(letter, other);
    }
  }
  return pairs;
}

}  // namespace

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  const auto add = [this](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || ranges_.back().last + 1 < first) ranges_.push_back({first, last});
    ranges_.back().last = std::max(ranges_.back().last, last);
  };
  std::sort(ranges.begin(), ranges.end());
  for (const Range& range : ranges) add(range.first, std::min<char32_t>(range.last, surrogates.first - 1));
  for (const Range& range : ranges) add(std::max<char32_t>(range.first, surrogates.last + 1), range.last);
}

bool CharacterSet::has(char32_t character) const {
  const auto range = std::ranges::lower_bound(ranges_, character, {}, &Range::last);
  return range != ranges_.end() && range->first <= character;
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(both));
}

CharacterSet CharacterSet::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  gaps.push_back({next, last_code_point});
  return CharacterSet(std::move(gaps));
}

const CharacterSet& unicode_digits() {
  static const CharacterSet digits =
      in_categories([](utf8proc_category_t category) { return category == UTF8PROC_CATEGORY_ND; });
  return digits;
}

// Letters, marks, numbers and connectors are one run of categories. The two ranges are the joiners and the
// circled letters.
const CharacterSet& unicode_word_characters() {
  static const CharacterSet characters =
      in_categories([](utf8proc_category_t category) { return category <= UTF8PROC_CATEGORY_PC; }) |
      CharacterSet{{0x200c, 0x200d}, {0x24b6, 0x24e9}};
  return characters;
}

CharacterSet unicode_property(const std::string& name) {
  thread_local std::map<std::string, CharacterSet> known;
  if (!known.contains(name)) known.emplace(name, look_up_property(name));
  return known.at(name);
}

CharacterSet in_both_cases(const CharacterSet& set, char32_t last) {
  static const std::vector<std::pair<char32_t, char32_t>> pairs = find_case_pairs();
  CharacterSet result = set;
  // Twice, since k leads to K, and S to s and only then to the long s.
  for (int round = 0; round < 2; ++round) {
    std::vector<Range> ranges = result.ranges();
    for (const auto& [one, other] : pairs) {
      if (std::max(one, other) > last || result.has(one) == result.has(other)) continue;
      ranges.insert(ranges.end(), {{one, one}, {other, other}});
    }
    result = CharacterSet(std::move(ranges));
  }
  return result;
}

std::u32string code_points_of(std::string_view text) {
  if (!is_valid_utf8(text)) throw GrammarError("it holds text that is not UTF-8");
  std::u32string characters;
  for_each_character(text, [&](std::string_view character) { characters += first_code_point(character); });
  return characters;
}

std::string utf8_of(std::u32string_view text) {
  std::string bytes;
  for (const char32_t character : text) {
    std::array<utf8proc_uint8_t, 4> spelling{};
    const auto count = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), spelling.data());
    bytes.append(spelling.begin(), spelling.begin() + count);
  }
  return bytes;
}

}  // namespace baton::model::grammar
