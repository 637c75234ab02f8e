#include "model/text/tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <optional>

#include "model/text/tokenizer/recent_unicode.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

constexpr auto nfc_options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

constexpr utf8proc_int32_t first_combining_mark = 0x300;

// Text without a code point from U+0300 on, whose first byte is 0xCC, is already in NFC.
bool precedes_combining_marks(char byte) {
  return static_cast<std::uint8_t>(byte) < 0xCC;
}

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

CodePoints decompose(std::string_view text) {
  CodePoints code_points;
  for_each_character(text, [&](std::string_view character) {
    add_decomposed(static_cast<utf8proc_int32_t>(first_code_point(character)), code_points);
  });
  return code_points;
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(CodePoints& code_points) {
  const auto is_mark = [](utf8proc_int32_t code_point) { return combining_class(code_point) != 0; };
  auto end = code_points.begin();
  while (end != code_points.end()) {
    const auto begin = std::find_if(end, code_points.end(), is_mark);
    end = std::find_if_not(begin, code_points.end(), is_mark);
    std::stable_sort(begin, end,
                     [](auto left, auto right) { return combining_class(left) < combining_class(right); });
  }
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

// A character joins the last one of class 0, unless one between them has a class as high as its own.
std::string compose(const CodePoints& code_points) {
  CodePoints composed;
  std::optional<std::size_t> starter;
  for (const utf8proc_int32_t next : code_points) {
    const int next_class = combining_class(next);
    if (starter && (*starter + 1 == composed.size() || combining_class(composed.back()) < next_class)) {
      if (const auto whole = compose_pair(composed[*starter], next)) {
        composed[*starter] = *whole;
        continue;
      }
    }
    if (next_class == 0) starter = composed.size();
    composed.push_back(next);
  }
  std::string text;
  for (const utf8proc_int32_t code_point : composed) text += to_utf8(static_cast<char32_t>(code_point));
  return text;
}

}  // namespace

std::string Nfc::apply(std::string_view text) const {
  if (std::all_of(text.begin(), text.end(), precedes_combining_marks)) return std::string(text);
  CodePoints code_points = decompose(text);
  order_marks(code_points);
  return compose(code_points);
}

std::string Prepend::apply(std::string_view text) const {
  return text.empty() ? std::string() : prefix + std::string(text);
}

std::string Replace::apply(std::string_view text) const {
  std::string replaced;
  for (auto found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    replaced += text.substr(0, found);
    replaced += to;
    text.remove_prefix(found + from.size());
  }
  replaced += text;
  return replaced;
}

std::string normalize(const Normalizer& normalizer, std::string_view text) {
  std::string normalized(text);
  for (const auto& step : normalizer) {
    normalized = std::visit([&](const auto& rule) { return rule.apply(normalized); }, step);
  }
  return normalized;
}

}  // namespace baton::model
