#include "model/text/tokenizer/nfc.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cassert>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "model/text/tokenizer/recent_unicode.hpp"
#include "model/text/tokenizer/rewriter.hpp"
#include "model/text/tokenizer/scanning.hpp"

namespace baton::model {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

constexpr auto nfc_options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

constexpr utf8proc_int32_t first_combining_mark = 0x300;

int combining_class(utf8proc_int32_t code_point) {
  const utf8proc_property_t* known = utf8proc_get_property(code_point);
  if (known->category != UTF8PROC_CATEGORY_CN) return known->combining_class;
  for (const auto& marks : recent_unicode::combining_marks) {
    if (marks.first <= code_point && code_point <= marks.last) return marks.combining_class;
  }
  return 0;
}

void add_decomposed(utf8proc_int32_t code_point, CodePoints& out) {
  const auto& recent = recent_unicode::compositions;
  const auto* found = std::ranges::lower_bound(recent, code_point, {}, &recent_unicode::Composition::whole);
  if (found != recent.end() && found->whole == code_point) {
    add_decomposed(found->first, out);
    out.push_back(found->second);
    return;
  }
  std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
  const auto count = utf8proc_decompose_char(code_point, parts.data(), parts.size(), nfc_options, nullptr);
  assert(count > 0 && count <= std::ssize(parts));
  out.insert(out.end(), parts.begin(), parts.begin() + count);
}

std::optional<utf8proc_int32_t> compose_pair(utf8proc_int32_t first, utf8proc_int32_t second) {
  // utf8proc 2.8 swallows this vowel after a Hangul syllable, though it composes with nothing.
  constexpr utf8proc_int32_t jungseong_o_yae = 0x11A7;
  if (second < first_combining_mark || second == jungseong_o_yae) return std::nullopt;
  if (first > 0xFFFF) {
    for (const auto& recent : recent_unicode::compositions) {
      if (recent.first == first && recent.second == second) return recent.whole;
    }
  }
  std::array pair{first, second};
  if (utf8proc_normalize_utf32(pair.data(), pair.size(), nfc_options) != 1) return std::nullopt;
  return pair.front();
}

// Later planes are rare, and are not worth a table.
using FirstPlanes = std::bitset<0x20000>;

bool composes_to(const CodePoints& parts, utf8proc_int32_t whole) {
  std::optional<utf8proc_int32_t> composed = parts.front();
  for (std::size_t index = 1; composed && index < parts.size(); ++index) {
    composed = compose_pair(*composed, parts[index]);
  }
  return composed == whole;
}

// A stable character is in NFC by itself, and neither joins nor moves past anything before it. So a run of
// stable characters is in NFC, and the texts before and from a stable character normalize separately.
FirstPlanes find_stable_characters() {
  constexpr auto count = static_cast<utf8proc_int32_t>(FirstPlanes().size());
  FirstPlanes may_join;
  FirstPlanes stable;
  std::vector<std::pair<utf8proc_int32_t, utf8proc_int32_t>> first_parts;
  CodePoints parts;
  for (utf8proc_int32_t code_point = 0; code_point < count; ++code_point) {
    parts.clear();
    add_decomposed(code_point, parts);
    for (std::size_t index = 1; index < parts.size(); ++index) may_join.set(parts[index]);
    stable[code_point] = combining_class(parts.front()) == 0 && composes_to(parts, code_point);
    if (stable[code_point] && parts.size() > 1) first_parts.emplace_back(code_point, parts.front());
  }
  for (const auto& [whole, first] : first_parts) stable[whole] = !may_join.test(first);
  return stable & ~may_join;
}

bool is_stable(char32_t code_point) {
  if (code_point < first_combining_mark) return true;
  static const FirstPlanes stable = find_stable_characters();
  return code_point < stable.size() && stable[code_point];
}

// Where the first character that is not stable starts, at or after `place`, or else the size of the text.
std::size_t skip_stable(std::string_view text, std::size_t place, Pace& pace) {
  while (place < text.size()) {
    const std::size_t start = place;
    const std::size_t stop = std::min(text.size(), place + Pace::block);
    while (place < stop) {
      if (place + 8 <= stop && (scanning::read_eight(&text[place]) & scanning::top_bits) == 0) {
        place += 8;
        continue;
      }
      const scanning::Character character = scanning::read_character(&text[place]);
      if (!is_stable(character.code_point)) break;
      place += character.size;
    }
    pace.spend(place - start);
    if (place < stop) break;
  }
  return place;
}

// Takes characters, and writes them in NFC. It holds back the last starter, which is a character of class 0,
// and the marks after that starter.
class Composer {
 public:
  Composer(Rewriter& out, Pace& pace) : out_(out), pace_(pace) {}

  void add(char32_t code_point) {
    parts_.clear();
    add_decomposed(static_cast<utf8proc_int32_t>(code_point), parts_);
    for (const utf8proc_int32_t part : parts_) {
      if (const int mark_class = combining_class(part); mark_class != 0) {
        add_mark(part, mark_class);
      } else {
        add_starter(part);
      }
      pace_.spend(units_per_character);
    }
  }

  void finish() {
    join_marks();
    write();
  }

 private:
  static constexpr std::size_t units_per_character = 4;
  using Bytes = std::array<char, 4>;

  static std::string_view spell(utf8proc_int32_t code_point, Bytes& bytes) {
    const auto size = utf8proc_encode_char(code_point, reinterpret_cast<utf8proc_uint8_t*>(bytes.data()));
    return {bytes.data(), static_cast<std::size_t>(size)};
  }

  void add_mark(utf8proc_int32_t mark, int mark_class) {
    Bytes bytes{};
    std::deque<char>& queue = marks_[mark_class];
    if (queue.empty()) classes_.insert(std::ranges::upper_bound(classes_, mark_class), mark_class);
    for (const char byte : spell(mark, bytes)) queue.push_back(byte);
  }

  void add_starter(utf8proc_int32_t next) {
    join_marks();
    if (classes_.empty() && join(next)) return;
    write();
    starter_ = next;
  }

  bool join(utf8proc_int32_t next) {
    const auto whole = starter_ ? compose_pair(*starter_, next) : std::nullopt;
    if (whole) starter_ = whole;
    return whole.has_value();
  }

  // A mark that does not join the starter blocks the later marks of its own class, and no others.
  void join_marks() {
    for (const int mark_class : classes_) {
      std::deque<char>& queue = marks_[mark_class];
      while (!queue.empty()) {
        Bytes bytes{};
        std::copy_n(queue.begin(), std::min(queue.size(), bytes.size()), bytes.begin());
        const scanning::Character mark = scanning::read_character(bytes.data());
        if (!join(static_cast<utf8proc_int32_t>(mark.code_point))) break;
        for (std::uint32_t byte = 0; byte < mark.size; ++byte) queue.pop_front();
      }
    }
    std::erase_if(classes_, [&](int mark_class) { return marks_[mark_class].empty(); });
  }

  void write() {
    Bytes bytes{};
    if (starter_) out_.append(spell(*starter_, bytes));
    starter_.reset();
    for (const int mark_class : classes_) {
      std::deque<char>& queue = marks_[mark_class];
      for (const char byte : queue) {
        out_.append({&byte, 1});
        pace_.spend(1);
      }
      queue.clear();
    }
    classes_.clear();
  }

  Rewriter& out_;
  Pace& pace_;
  CodePoints parts_;
  std::optional<utf8proc_int32_t> starter_;
  // By class, which sorts them. As UTF-8 in a deque, a huge run takes no more room than it does in the
  // result.
  std::map<int, std::deque<char>> marks_;
  std::vector<int> classes_;  // Those that have marks, in ascending order.
};

}  // namespace

std::string_view Nfc::apply(std::string_view text, std::string& storage, Pace& pace) const {
  constexpr std::size_t most_growth = 3;  // U+1D160 becomes three characters of its own size.
  Rewriter out(text, most_growth * text.size(), storage, pace);
  Composer composer(out, pace);
  std::size_t done = 0;
  for (std::size_t unstable = skip_stable(text, 0, pace); unstable < text.size();
       unstable = skip_stable(text, done, pace)) {
    // The stable character before may take marks.
    std::size_t place = unstable > done ? unstable - 1 : unstable;
    while (scanning::continues_character(text[place])) --place;
    out.append(text.substr(done, place - done));
    while (place < text.size()) {
      const scanning::Character character = scanning::read_character(&text[place]);
      if (place > unstable && is_stable(character.code_point)) break;
      composer.add(character.code_point);
      place += character.size;
    }
    composer.finish();
    done = place;
  }
  out.append(text.substr(done));
  return out.text();
}

}  // namespace baton::model
