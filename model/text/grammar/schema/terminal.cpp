#include "model/text/grammar/schema/terminal.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <charconv>
#include <cstring>
#include <vector>

namespace baton::model::grammar {
namespace {

using xgrammar::Cursor;
using xgrammar::Scanned;

// What the next byte continues.
enum class Phase : std::uint8_t { start, character, utf8, escape, hex, low_backslash, low_u, low_hex };

// A character that is partly read.
struct Partial {
  Phase phase = Phase::character;
  unsigned left = 0;   // Bytes or digits still to come.
  unsigned bytes = 0;  // Of a whole UTF-8 sequence.
  char32_t bits = 0;   // Read so far.

  // As a cursor holds it.
  std::int32_t packed() const {
    return static_cast<std::int32_t>(bits << 9 | bytes << 6 | left << 3 | static_cast<unsigned>(phase));
  }
  static Partial from(std::uint32_t word) {
    return {static_cast<Phase>(word & 7), word >> 3 & 7, word >> 6 & 7, word >> 9};
  }
};

constexpr char32_t first_astral = 0x10000;

class LanguageTerminal final : public xgrammar::Terminal {
 public:
  LanguageTerminal(Language language, Spelling spelling)
      : language_(std::move(language)), is_json_(spelling == Spelling::json_string) {}

  int max_length() const override { return language_.max_length; }

  Scanned scan(Cursor cursor, std::uint8_t byte) const override {
    const Partial partial = Partial::from(cursor.partial);
    switch (partial.phase) {
      case Phase::start:
        if (!is_json_) return begin_character(cursor, byte);
        return byte == '"' ? between_characters(cursor.state, cursor.length) : Scanned();
      case Phase::character:
        return begin_character(cursor, byte);
      case Phase::utf8:
        if (byte >> 6 != 0b10) return {};
        return in_utf8(cursor, partial.bytes, partial.left - 1, partial.bits << 6 | (byte & 0x3f));
      case Phase::escape:
        return after_backslash(cursor, byte);
      case Phase::low_backslash:
      case Phase::low_u:
        return before_low_surrogate(cursor, partial, byte);
      case Phase::hex:
      case Phase::low_hex:
        return after_hex_digit(cursor, partial, byte);
    }
    return {};
  }

 private:
  Scanned between_characters(int state, int length) const {
    const Language::State& now = language_.states[state];
    return {.next = {state, length, Partial().packed()},
            .least_length = length + now.shortest,
            .goes_on = is_json_ || !now.edges.empty(),
            .is_whole = !is_json_ && now.accepts};
  }

  Scanned after_character(Cursor cursor, char32_t character) const {
    const int state = language_.next(cursor.state, character);
    return state == no_state ? Scanned() : between_characters(state, cursor.length + 1);
  }

  // Goes on only if the character can still become one that the language takes, so there are no dead ends.
  Scanned within_character(Cursor cursor, Partial partial, std::initializer_list<Range> candidates) const {
    const std::vector<Language::Edge>& edges = language_.states[cursor.state].edges;
    int shortest = unbounded;
    for (const Range& range : candidates) {
      for (auto edge = std::ranges::lower_bound(edges, range.first, {}, &Language::Edge::last);
           edge != edges.end() && edge->first <= range.last && range.first <= range.last; ++edge) {
        shortest = std::min(shortest, language_.states[edge->target].shortest);
      }
    }
    if (shortest == unbounded) return {};
    return {.next = {cursor.state, cursor.length, partial.packed()},
            .least_length = cursor.length + 1 + shortest,
            .goes_on = true};
  }

  Scanned begin_character(Cursor cursor, std::uint8_t byte) const {
    if (is_json_ && byte < ' ') return {};
    if (is_json_ && byte == '"') {
      return {.least_length = cursor.length, .is_whole = language_.states[cursor.state].accepts};
    }
    if (is_json_ && byte == '\\') {
      return within_character(cursor, {.phase = Phase::escape},
                              {{0, 0x1f}, {'"', '"'}, {'/', '/'}, {'\\', '\\'}, {0x7f, last_code_point}});
    }
    const unsigned bytes = std::countl_one(byte);
    if (bytes == 0) return after_character(cursor, byte);
    return bytes == 1 || bytes > 4 ? Scanned() : in_utf8(cursor, bytes, bytes - 1, byte & (0x7f >> bytes));
  }

  Scanned in_utf8(Cursor cursor, unsigned bytes, unsigned left, char32_t bits) const {
    if (left == 0) return after_character(cursor, bits);
    constexpr std::array<char32_t, 5> least_for_bytes{0, 0, 0x80, 0x800, first_astral};
    const Range range{std::max<char32_t>(bits << 6 * left, least_for_bytes[bytes]),
                      ((bits + 1) << 6 * left) - 1};
    return within_character(cursor, {Phase::utf8, left, bytes, bits}, {range});
  }

  Scanned after_backslash(Cursor cursor, std::uint8_t byte) const {
    if (byte == 'u') return in_hex(cursor, 4, 0);
    const std::size_t index = std::string_view("\"\\/bfnrt").find(static_cast<char>(byte));
    return index == std::string_view::npos ? Scanned() : after_character(cursor, U"\"\\/\b\f\n\r\t"[index]);
  }

  // Within the four digits after \u.
  Scanned in_hex(Cursor cursor, unsigned left, char32_t bits) const {
    const char32_t first = bits << 4 * left;
    const char32_t last = ((bits + 1) << 4 * left) - 1;
    const Range high{std::max<char32_t>(first, 0xd800), std::min<char32_t>(last, 0xdbff)};
    const bool may_be_high = high.first <= high.last;
    const Range astral =
        may_be_high ? Range{astral_for(high.first), astral_for(high.last) + 0x3ff} : Range{1, 0};
    if (left == 0 && may_be_high)
      return within_character(cursor, {.phase = Phase::low_backslash, .bits = bits}, {astral});
    if (left == 0) return bits < ' ' || bits >= 0x7f ? after_character(cursor, bits) : Scanned();
    return within_character(
        cursor, {.phase = Phase::hex, .left = left, .bits = bits},
        {{first, std::min<char32_t>(last, 0x1f)}, {std::max<char32_t>(first, 0x7f), last}, astral});
  }

  static char32_t astral_for(char32_t high_surrogate) {
    return first_astral + ((high_surrogate & 0x3ff) << 10);
  }

  Scanned before_low_surrogate(Cursor cursor, Partial partial, std::uint8_t byte) const {
    if (byte != (partial.phase == Phase::low_backslash ? '\\' : 'u')) return {};
    const char32_t first = astral_for(partial.bits);
    partial.left = 4;
    partial.phase = partial.phase == Phase::low_backslash ? Phase::low_u : Phase::low_hex;
    return within_character(cursor, partial, {{first, first + 0x3ff}});
  }

  Scanned after_hex_digit(Cursor cursor, Partial partial, std::uint8_t byte) const {
    const char letter = static_cast<char>(byte);
    unsigned digit = 0;
    if (std::from_chars(&letter, &letter + 1, digit, 16).ec != std::errc()) return {};
    const unsigned left = partial.left - 1;
    if (partial.phase == Phase::hex) return in_hex(cursor, left, partial.bits << 4 | digit);

    // A low surrogate is D, then C to F, and then two digits. From its second, `bits` start the code point.
    if (left == 3) {
      const char32_t first = astral_for(partial.bits);
      partial.left = left;
      return digit == 0xd ? within_character(cursor, partial, {{first, first + 0x3ff}}) : Scanned();
    }
    if (left == 2 && digit < 0xc) return {};
    const char32_t bits = left == 2 ? astral_for(partial.bits) >> 8 | (digit & 3) : partial.bits << 4 | digit;
    if (left == 0) return after_character(cursor, bits);
    return within_character(cursor, {.phase = Phase::low_hex, .left = left, .bits = bits},
                            {{bits << 4 * left, ((bits + 1) << 4 * left) - 1}});
  }

  Language language_;
  bool is_json_;
};

}  // namespace

// As 32-bit words: the spelling and the longest length, and then each state with its edges.
std::string pack_terminal(const Language& language, Spelling spelling) {
  assert(!language.is_empty());
  std::vector<std::int32_t> words{static_cast<std::int32_t>(spelling), language.max_length};
  for (const Language::State& state : language.states) {
    words.insert(words.end(), {state.shortest, static_cast<std::int32_t>(state.edges.size())});
    for (const Language::Edge& edge : state.edges) {
      words.insert(words.end(), {static_cast<std::int32_t>(edge.first), static_cast<std::int32_t>(edge.last),
                                 edge.target});
    }
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]};
}

std::unique_ptr<xgrammar::Terminal> unpack_terminal(std::string_view packed) {
  const auto take = [&packed] {
    std::int32_t word = 0;
    assert(packed.size() >= sizeof word);
    std::memcpy(&word, packed.data(), sizeof word);
    packed.remove_prefix(sizeof word);
    return word;
  };
  const auto spelling = static_cast<Spelling>(take());
  Language language{.max_length = take()};
  while (!packed.empty()) {
    Language::State& state = language.states.emplace_back();
    state.shortest = take();
    state.accepts = state.shortest == 0;
    state.edges.resize(take());
    for (Language::Edge& edge : state.edges)
      edge = {static_cast<char32_t>(take()), static_cast<char32_t>(take()), take()};
  }
  return std::make_unique<LanguageTerminal>(std::move(language), spelling);
}

}  // namespace baton::model::grammar
