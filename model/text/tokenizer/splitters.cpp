#include "model/text/tokenizer/splitters.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "model/text/tokenizer/ascii_starts.hpp"
#include "model/text/tokenizer/character_classes.hpp"
#include "model/text/tokenizer/recent_unicode.hpp"
#include "model/text/tokenizer/scanning.hpp"

namespace baton::model {
namespace {

// Each character is of one kind, and a character class is a set of kinds.
namespace kind {
constexpr unsigned letter = 1;
constexpr unsigned mark = 2;
constexpr unsigned number = 4;
constexpr unsigned symbol = 8;         // \p{P} and \p{S}.
constexpr unsigned line_break = 16;    // \r and \n.
constexpr unsigned space = 32;         // The rest of \s.
constexpr unsigned later_number = 64;  // A number for the Digits step, and unassigned for a regex.
constexpr unsigned control = 128;      // The rest of \p{C}.

constexpr unsigned white = space | line_break;
constexpr unsigned other = mark | symbol | later_number | control;  // [^\s\p{L}\p{N}]
}  // namespace kind

unsigned look_up_kind(char32_t code_point) {
  if (code_point == '\r' || code_point == '\n') return kind::line_break;
  if ((code_point >= '\t' && code_point <= '\r') || code_point == 0x85) return kind::space;
  const char category = category_of(code_point).front();
  if (category == 'L') return kind::letter;
  if (category == 'M') return kind::mark;
  if (category == 'N') return kind::number;
  if (category == 'P' || category == 'S') return kind::symbol;
  if (category == 'Z') return kind::space;
  const auto holds = [&](const auto& range) { return range.first <= code_point && code_point <= range.last; };
  return std::ranges::any_of(recent_unicode::later_numbers, holds) ? kind::later_number : kind::control;
}

using KindTable = std::array<std::uint8_t, 0x10000>;

const KindTable& kinds_of_first_plane() {
  static const KindTable table = [] {
    KindTable kinds{};
    for (char32_t code_point = 0; code_point < kinds.size(); ++code_point) {
      kinds[code_point] = static_cast<std::uint8_t>(look_up_kind(code_point));
    }
    return kinds;
  }();
  return table;
}

// The parts that the patterns are made of. Each takes a place in the text, and gives the end of its match.
class TextScanner {
 public:
  struct Seen {
    unsigned kind;  // 0 at the end of the text.
    const char* after;
  };

  TextScanner(std::string_view text, Pace& pace) : end_(text.data() + text.size()), pace_(pace) {}

  const char* end() const { return end_; }
  Pace& pace() const { return pace_; }

  [[gnu::always_inline]] Seen see(const char* at) const {
    if (at == end_) return {0, at};
    if (scanning::is_ascii(*at)) [[likely]]
      return {kinds_[static_cast<std::uint8_t>(*at)], at + 1};
    const auto [code_point, size] = scanning::read_character(at);
    return {code_point < kinds_.size() ? kinds_[code_point] : look_up_kind(code_point), at + size};
  }

  // Repeats `step` until it stays where it is.
  template <typename Step>
  [[gnu::always_inline]] const char* repeat(const char* at, const Step& step) const {
    for (const char* paid = at; at != end_;) {
      const char* next = step(at);
      if (next == at) break;
      at = next;
      if (static_cast<std::size_t>(at - paid) >= Pace::block) [[unlikely]]
        pace_.spend(at - std::exchange(paid, at));
    }
    return at;
  }

  // Passes the bytes for which `test` holds, eight at a time, and stops short of the text's last seven.
  template <typename Test>
  [[gnu::always_inline]] const char* skip_bytes(const char* at, const Test& test) const {
    for (; end_ - at >= 8; at += 8) {
      const scanning::Eight passed = test(scanning::read_eight(at));
      if (passed != scanning::top_bits) return at + scanning::leading_passes(passed);
      pace_.spend(8);
    }
    return at;
  }

  // [Kinds]*
  template <unsigned Kinds>
  [[gnu::always_inline]] const char* run(const char* at) const {
    return repeat(at, [this](const char* place) {
      const Seen seen = see(place);
      return (seen.kind & Kinds) != 0 ? seen.after : place;
    });
  }

  // As `run`, for kinds that include the letters. Most words end without a branch on their length.
  template <unsigned Kinds = kind::letter>
  [[gnu::always_inline]] const char* letters(const char* at) const {
    return run<Kinds>(skip_bytes(at, [](scanning::Eight bytes) { return scanning::ascii_letters(bytes); }));
  }

  // As `run`, for kinds that include the space, which code is indented with.
  template <unsigned Kinds>
  [[gnu::always_inline]] const char* spaces(const char* at) const {
    return run<Kinds>(
        skip_bytes(at, [](scanning::Eight bytes) { return scanning::bytes_between(bytes, ' ', ' '); }));
  }

  // [Kinds]{0,most}
  const char* up_to(const char* at, unsigned kinds, int most) const {
    for (Seen seen = see(at); most > 0 && (seen.kind & kinds) != 0; --most, seen = see(at)) at = seen.after;
    return at;
  }

  // 's|'t|'re|'ve|'m|'ll|'d, at an apostrophe. Null if none of them matches.
  const char* contraction(const char* at, bool ignores_case) const {
    const auto letter = [&](int index) {
      const char byte = end_ - at > index ? at[index] : '\0';
      return ignores_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    };
    const int first = letter(1);
    const int second = letter(2);
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return at + 2;
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l')) return at + 3;
    // The long s, U+017F, folds to s.
    return ignores_case && first == '\xC5' && second == '\xBF' ? at + 3 : nullptr;
  }

  // \s+(?!\S)|\s+, given the whole run of white space. The run's last character is left to the next word.
  const char* but_last_space(const char* at, const char* run_end) const {
    if (run_end == end_) return run_end;
    const char* last = run_end - 1;
    while (scanning::continues_character(*last)) --last;
    return last == at ? run_end : last;
  }

  // \s*[\r\n]+|\s+(?!\S)|\s+, at white space.
  const char* lines_or_spaces(const char* at) const {
    const char* after_break = nullptr;
    const char* place = spaces<kind::space>(at);
    while (place != end_ && (*place == '\r' || *place == '\n')) {
      after_break = place + 1;
      place = spaces<kind::space>(after_break);
      pace_.spend(1 + place - after_break);
    }
    return after_break != nullptr ? after_break : but_last_space(at, place);
  }

 private:
  const char* end_;
  Pace& pace_;
  const KindTable& kinds_ = kinds_of_first_plane();
};

// A pattern has `match`, which gives the end of the match that starts at a place, or null. If it can fail, it
// also has `skip`, which passes some of the places where no match starts. The main patterns have `starts`
// too, which is their function in ascii_starts.hpp.

struct Gpt2Pattern {
  static constexpr auto starts = ascii_starts::gpt2;

  [[gnu::always_inline]] static const char* match(const TextScanner& text, const char* at) {
    const char* body = at + static_cast<int>(*at == ' ');
    const TextScanner::Seen first = text.see(body);
    if (first.kind == kind::letter) return text.letters(first.after);
    if (*at == '\'') {
      if (const char* end = text.contraction(at, false)) return end;
    }
    if ((first.kind & kind::other) != 0) return text.run<kind::other>(first.after);
    if (first.kind == kind::number) return text.run<kind::number>(first.after);
    return text.but_last_space(at, text.spaces<kind::white>(first.after));
  }
};

// `Word` is the kinds that a word is made of.
template <int MostDigits, unsigned Word = kind::letter>
struct Llama3Pattern {
  static constexpr unsigned other = kind::other & ~Word;
  static constexpr auto starts = ascii_starts::llama3<MostDigits>;

  [[gnu::always_inline]] static const char* match(const TextScanner& text, const char* at) {
    const TextScanner::Seen body = text.see(at + static_cast<int>(*at == ' '));
    if ((body.kind & Word) != 0) return text.letters<Word>(body.after);
    if (*at == '\'') {
      if (const char* end = text.contraction(at, true)) return end;
    }
    const TextScanner::Seen first = text.see(at);
    if (first.kind == kind::number) return text.up_to(first.after, kind::number, MostDigits - 1);
    if (first.kind != kind::line_break && (text.see(first.after).kind & Word) != 0)
      return text.letters<Word>(first.after);
    if ((body.kind & other) != 0) return text.run<kind::line_break>(text.run<other>(body.after));
    return text.lines_or_spaces(at);
  }
};

struct DeepSeekPattern {
  static constexpr auto starts = ascii_starts::deepseek;
  static constexpr unsigned word = kind::letter | kind::mark;

  static bool is_ascii_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

  [[gnu::always_inline]] static const char* match(const TextScanner& text, const char* at) {
    const TextScanner::Seen body = text.see(at + static_cast<int>(*at == ' '));
    if ((body.kind & word) != 0) return text.letters<word>(body.after);
    if (body.kind == kind::symbol) {
      // The pattern lists the symbols of ASCII one by one.
      if (body.after == at + 1 && body.after != text.end() && is_ascii_letter(*body.after)) {
        const char* most =
            text.skip_bytes(body.after, [](scanning::Eight bytes) { return scanning::ascii_letters(bytes); });
        return text.repeat(most,
                           [](const char* place) { return is_ascii_letter(*place) ? place + 1 : place; });
      }
      return text.run<kind::line_break>(text.run<kind::symbol>(body.after));
    }
    const TextScanner::Seen first = text.see(at);
    if (first.kind != kind::line_break && (text.see(first.after).kind & word) != 0)
      return text.letters<word>(first.after);
    return (first.kind & kind::white) != 0 ? text.lines_or_spaces(at) : nullptr;
  }

  static const char* skip(const TextScanner& /*text*/, const char* at) { return at; }
};

// [Kinds]{1,Most}, or [Kinds]+ if Most is 0.
template <unsigned Kinds, int Most>
struct NumberPattern {
  static const char* match(const TextScanner& text, const char* at) {
    const char* end = Most == 0 ? text.run<Kinds>(at) : text.up_to(at, Kinds, Most);
    return end == at ? nullptr : end;
  }

  static const char* skip(const TextScanner& text, const char* at) {
    return text.skip_bytes(at, [](scanning::Eight bytes) {
      return ~(bytes | scanning::bytes_between(bytes, '0', '9')) & scanning::top_bits;
    });
  }
};

struct HanAndKanaPattern {
  static const char* match(const TextScanner& text, const char* at) {
    const char* end = text.repeat(at, [](const char* place) {
      const auto [code_point, size] = scanning::read_character(place);
      const bool matches =
          (code_point >= 0x4E00 && code_point <= 0x9FA5) || (code_point >= 0x3040 && code_point <= 0x30FF);
      return matches ? place + size : place;
    });
    return end == at ? nullptr : end;
  }

  static const char* skip(const TextScanner& text, const char* at) {
    return text.skip_bytes(at, [](scanning::Eight bytes) { return ~bytes & scanning::top_bits; });
  }
};

// The end of the stretch between two matches, given a place in it where no match starts.
template <typename Pattern>
const char* end_of_gap(const TextScanner& text, const char* at) {
  do {
    text.pace().spend(2);
    at = text.see(at).after;
    if (at != text.end() && scanning::is_ascii(*at)) at = Pattern::skip(text, at);
  } while (at != text.end() && Pattern::match(text, at) == nullptr);
  return at;
}

// Adds the words that masks can find from `at` on, and gives the start of the next word.
template <typename Pattern>
const char* add_ascii_words(const char* at, const char* end, WordBatch& words) {
  // Masks are not worth their cost for a few bytes, or in a script other than Latin.
  while (end - at >= 8 && (scanning::read_eight(at) & scanning::top_bits) == 0) {
    const char* bytes = at;
    std::array<char, ascii_starts::width> padded;
    if (end - at < std::ssize(padded)) {
      padded.fill('\x80');
      std::copy(at, end, padded.begin());
      bytes = padded.data();
    }
    const ascii_starts::Mask starts = Pattern::starts(ascii_starts::read_masks(bytes));
    if (starts == 0) break;
    at = words.add_between(at, starts);
  }
  return at;
}

template <typename Pattern>
void split_by(std::string_view text, Pace& pace, WordBatch& words) {
  const TextScanner scanner(text, pace);
  for (const char* at = text.data(); at != scanner.end();) {
    if constexpr (requires { Pattern::starts; }) at = add_ascii_words<Pattern>(at, scanner.end(), words);
    const char* end = Pattern::match(scanner, at);
    if constexpr (requires { &Pattern::skip; }) {
      if (end == nullptr) end = end_of_gap<Pattern>(scanner, at);
    }
    words.add({at, static_cast<std::size_t>(end - at)});
    at = end;
  }
}

std::string llama3_pattern(std::string_view numbers) {
  return std::string(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)")
      .append(numbers)
      .append(R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
}

constexpr std::string_view qwen35_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view deepseek_pattern =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// DeepSeek's file has the line breaks themselves where others have escapes.
std::string with_escaped_breaks(std::string_view pattern) {
  std::string escaped;
  for (const char byte : pattern) {
    if (byte == '\r' || byte == '\n') {
      escaped += byte == '\r' ? "\\r" : "\\n";
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

}  // namespace

std::string digits_pattern(bool individual_digits) {
  return std::string("[").append(class_of_digits_step()).append(individual_digits ? "]" : "]+");
}

Splitter find_splitter(std::string_view pattern) {
  constexpr unsigned digit = kind::number | kind::later_number;
  const std::string spelled = with_escaped_breaks(pattern);
  if (spelled == gpt2_pattern) return split_by<Gpt2Pattern>;
  if (spelled == llama3_pattern(R"(\p{N}{1,3})")) return split_by<Llama3Pattern<3>>;
  if (spelled == llama3_pattern(R"(\p{N})")) return split_by<Llama3Pattern<1>>;  // Qwen's.
  if (spelled == qwen35_pattern) return split_by<Llama3Pattern<1, kind::letter | kind::mark>>;
  if (spelled == digits_pattern(true)) return split_by<NumberPattern<digit, 1>>;
  if (spelled == digits_pattern(false)) return split_by<NumberPattern<digit, 0>>;
  // DeepSeek-V3 and V4 split by these three in turn.
  if (spelled == R"(\p{N}{1,3})") return split_by<NumberPattern<kind::number, 3>>;
  if (spelled == "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+") return split_by<HanAndKanaPattern>;
  if (spelled == deepseek_pattern) return split_by<DeepSeekPattern>;
  return nullptr;
}

}  // namespace baton::model
