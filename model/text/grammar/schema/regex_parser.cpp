#include "model/text/grammar/schema/regex_parser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/language.hpp"

namespace baton::model::grammar {
namespace {

using Kind = Expression::Kind;

constexpr int most_nested_groups = 200;

// A character class in two readings: by the engines that know only ASCII, and by those that know the most of
// Unicode.
struct ClassReadings {
  CharacterSet ascii;
  CharacterSet unicode;

  ClassReadings operator~() const { return {~ascii, ~unicode}; }
  ClassReadings operator|(const ClassReadings& other) const {
    return {ascii | other.ascii, unicode | other.unicode};
  }
};

ClassReadings read_alike(const CharacterSet& set) {
  return {set, set};
}

ClassReadings white_space() {
  return {{{'\t', '\r'}, {' ', ' '}},
          {{'\t', '\r'},
           {0x1c, ' '},
           {0x85, 0x85},
           {0xa0, 0xa0},
           {0x1680, 0x1680},
           {0x2000, 0x200a},
           {0x2028, 0x2029},
           {0x202f, 0x202f},
           {0x205f, 0x205f},
           {0x3000, 0x3000},
           {0xfeff, 0xfeff}}};
}

Expression one_character(const ClassReadings& readings) {
  return {.kind = Kind::character,
          .in_every_engine = readings.ascii & readings.unicode,
          .in_some_engine = readings.ascii | readings.unicode};
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : text_(code_points_of(pattern)), rest_(text_) {}

  Expression parse() {
    Expression whole = choice();
    if (!rest_.empty()) fail("a parenthesis is closed but never opened");
    return whole;
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool dot_matches_all = false;
  };

  [[noreturn]] void fail(std::string_view cause) const {
    throw GrammarError(fmt::format("{}, at character {} of the regex", cause, text_.size() - rest_.size()));
  }

  [[noreturn]] static void lack(std::string_view feature) {
    throw Unenforceable(fmt::format("a regex may not have {}", feature));
  }

  bool take(std::u32string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char32_t take_any() {
    if (rest_.empty()) fail("the text ends too soon");
    return std::exchange(rest_, rest_.substr(1)).front();
  }

  std::u32string_view take_through(char32_t closer) {
    const std::size_t length = rest_.find(closer);
    if (length == rest_.npos) fail("a name is never closed");
    return std::exchange(rest_, rest_.substr(length + 1)).substr(0, length);
  }

  Expression choice() {
    Expression options{.kind = Kind::choice};
    do {
      Expression sequence;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') sequence.parts.push_back(repeated(atom()));
      options.parts.push_back(sequence.parts.size() == 1 ? std::move(sequence.parts[0])
                                                         : std::move(sequence));
    } while (take(U"|"));
    return options.parts.size() == 1 ? std::move(options.parts[0]) : std::move(options);
  }

  std::optional<int> take_count() {
    std::optional<int> count;
    while (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9') {
      const std::int64_t longer = std::int64_t{count.value_or(0)} * 10 + (take_any() - '0');
      count = static_cast<int>(std::min<std::int64_t>(longer, unbounded - 1));
    }
    return count;
  }

  // A brace that starts no count stands for itself.
  std::optional<std::pair<int, int>> take_quantifier() {
    if (take(U"*")) return std::pair(0, unbounded);
    if (take(U"+")) return std::pair(1, unbounded);
    if (take(U"?")) return std::pair(0, 1);
    const std::u32string_view before = rest_;
    if (!take(U"{")) return std::nullopt;
    const std::optional<int> least = take_count();
    const std::optional<int> most = take(U",") ? take_count() : least;
    if ((least || most) && take(U"}")) return std::pair(least.value_or(0), most.value_or(unbounded));
    rest_ = before;
    return std::nullopt;
  }

  Expression repeated(Expression part) {
    const auto counts = take_quantifier();
    if (!counts) return part;
    if (counts->first > counts->second) fail("a repeat's counts are out of order");
    if (take(U"+")) lack("a possessive quantifier");
    take(U"?");  // A lazy quantifier matches the same texts.
    Expression repeat{.kind = Kind::repeat, .min_count = counts->first, .max_count = counts->second};
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  Expression atom() {
    if (take_quantifier()) fail("a quantifier has nothing to repeat");
    if (take(U"(")) return group();
    if (take(U"[")) return one_character(bracketed());
    if (take(U"^") || take(U"\\A")) return {.kind = Kind::start};
    if (take(U"$") || take(U"\\Z") || take(U"\\z")) return {.kind = Kind::end};
    if (take(U"\\b")) return parse_regex(R"((?<=\w)(?!\w)|(?<!\w)(?=\w))");
    // Python's \B does not match an empty text.
    if (take(U"\\B")) return parse_regex(R"((?<=\w)(?=\w)|(?<!\w)(?!\w)(?!^$))");
    if (take(U".")) {
      if (flags_.dot_matches_all) return one_character(read_alike(CharacterSet::all()));
      return one_character(~ClassReadings{{{'\n', '\n'}}, {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}});
    }
    if (const auto named = take_named_class()) return one_character(*named);
    const char32_t character = literal();
    return one_character(with_cases({{character, character}}));
  }

  Expression group() {
    if (++depth_ > most_nested_groups) lack(fmt::format("more than {} nested groups", most_nested_groups));
    const Flags outer = flags_;
    Expression look;
    if (take(U"?=")) {
      look = {.kind = Kind::lookahead};
    } else if (take(U"?!")) {
      look = {.kind = Kind::lookahead, .is_negative = true};
    } else if (take(U"?<=")) {
      look = {.kind = Kind::lookbehind};
    } else if (take(U"?<!")) {
      look = {.kind = Kind::lookbehind, .is_negative = true};
    } else if (take(U"?<") || take(U"?P<")) {
      take_through('>');
    } else if (take(U"?") && !take_flags()) {
      --depth_;
      return {};
    }
    Expression inner = choice();
    if (!take(U")")) fail("a parenthesis is never closed");
    flags_ = outer;
    --depth_;
    if (look.kind == Kind::sequence) return inner;
    if (look.kind == Kind::lookbehind && inner.kind != Kind::character) {
      lack("a lookbehind of anything but one character");
    }
    look.parts.push_back(std::move(inner));
    return look;
  }

  // Whether a group follows, as in (?i:a). The flags of (?i) hold for the rest of the enclosing group.
  bool take_flags() {
    for (bool is_on = true;;) {
      const char32_t flag = take_any();
      if (flag == ':' || flag == ')') return flag == ':';
      if (flag == '-') {
        is_on = false;
      } else if (flag == 'i') {
        flags_.ignores_case = is_on;
      } else if (flag == 's') {
        flags_.dot_matches_all = is_on;
      } else if (flag != 'u') {
        lack(flag == 'P' ? "a backreference" : fmt::format("the group or flag (?{}", utf8_of({&flag, 1})));
      }
    }
  }

  ClassReadings with_cases(const CharacterSet& set) const {
    if (!flags_.ignores_case) return read_alike(set);
    return {in_both_cases(set, 0x7f), in_both_cases(set, last_code_point)};
  }

  ClassReadings bracketed() {
    const bool is_negated = take(U"^");
    ClassReadings named;
    std::vector<Range> ranges;
    // [^] is any character in ECMAScript, and [^]] is any but a bracket in Python.
    if (rest_.starts_with(']') && rest_.find(']', 1) < rest_.find('[')) ranges.push_back({take_any(), ']'});
    while (!take(U"]")) {
      if (rest_.empty()) fail("a bracket is never closed");
      if (rest_.starts_with(U"[:") && rest_.find(U":]") + 1 == rest_.find(']')) lack("a POSIX class");
      if (const auto more = take_named_class()) {
        named = named | *more;
        continue;
      }
      const char32_t first = literal();
      const bool is_range = !rest_.starts_with(U"-]") && !names_a_class(1) && take(U"-");
      ranges.push_back({first, is_range ? literal() : first});
      if (ranges.back().last < first) fail("a range is out of order");
    }
    const ClassReadings whole = named | with_cases(CharacterSet(std::move(ranges)));
    return is_negated ? ~whole : whole;
  }

  bool names_a_class(std::size_t offset) const {
    return rest_.size() > offset + 1 && rest_[offset] == '\\' &&
           std::u32string_view(U"dDwWsSpP").find(rest_[offset + 1]) != rest_.npos;
  }

  std::optional<ClassReadings> take_named_class() {
    if (!names_a_class(0)) return std::nullopt;
    take(U"\\");
    const char32_t letter = take_any();
    const char32_t lower = letter | 0x20;
    ClassReadings readings = white_space();
    if (lower == 'd') readings = {{{'0', '9'}}, unicode_digits()};
    if (lower == 'w')
      readings = {{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, unicode_word_characters()};
    if (lower == 'p') {
      const std::u32string name = take(U"{") ? std::u32string(take_through('}')) : std::u32string{take_any()};
      readings = with_cases(unicode_property(utf8_of(name)));
    }
    return letter == lower ? readings : ~readings;
  }

  char32_t hexadecimal(std::u32string_view digits) const {
    constexpr std::u32string_view alphabet = U"0123456789abcdef";
    char32_t value = 0;
    for (const char32_t digit : digits) {
      const std::size_t worth = alphabet.find(digit >= 'A' ? digit | 0x20 : digit);
      if (worth == alphabet.npos) fail("an escape lacks a hexadecimal digit");
      value = value * 16 + static_cast<char32_t>(worth);
      if (value > last_code_point) fail("an escape is past the end of Unicode");
    }
    return value;
  }

  char32_t take_hexadecimal(std::size_t digits) {
    if (take(U"{")) return hexadecimal(take_through('}'));
    if (rest_.size() < digits) fail("an escape lacks a hexadecimal digit");
    return hexadecimal(std::exchange(rest_, rest_.substr(digits)).substr(0, digits));
  }

  char32_t take_utf16() {
    const char32_t high = take_hexadecimal(4);
    const std::u32string_view after = rest_;
    if (high >> 10 == 0xd800 >> 10 && take(U"\\u")) {
      const char32_t low = take_hexadecimal(4);
      if (low >> 10 == 0xdc00 >> 10) return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
    }
    rest_ = after;
    return high;
  }

  char32_t literal() {
    if (!take(U"\\")) return take_any();
    const char32_t letter = take_any();
    if (const auto index = std::u32string_view(U"btnvfr").find(letter); index != rest_.npos) {
      return '\b' + static_cast<char32_t>(index);
    }
    if (letter == 'x') return take_hexadecimal(2);
    if (letter == 'u') return take_utf16();
    if (letter == 'U') return take_hexadecimal(8);
    if (letter == 'c') return take_any() % 32;
    if (letter == '0' && take_count()) lack("an octal escape");
    if (letter == '0') return 0;
    if ((letter >= '1' && letter <= '9') || letter == 'k') lack("a backreference");
    if ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') {
      lack(fmt::format("the escape \\{}", static_cast<char>(letter)));
    }
    return letter;
  }

  std::u32string text_;
  std::u32string_view rest_;
  Flags flags_;
  int depth_ = 0;
};

}  // namespace

Expression parse_regex(std::string_view pattern) {
  return RegexParser(pattern).parse();
}

}  // namespace baton::model::grammar
