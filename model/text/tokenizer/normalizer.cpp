#include "model/text/tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>

#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

constexpr auto nfc_options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

// Text without a code point from U+0300 on, whose first byte is 0xCC, is already in NFC.
bool precedes_combining_marks(char byte) {
  return static_cast<std::uint8_t>(byte) < 0xCC;
}

int combining_class(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

CodePoints decompose(std::string_view text) {
  CodePoints code_points;
  for_each_character(text, [&](std::string_view character) {
    std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(first_code_point(character)),
                                               parts.data(), parts.size(), nfc_options, nullptr);
    assert(count > 0 && count <= std::ssize(parts));
    code_points.insert(code_points.end(), parts.begin(), parts.begin() + count);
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

std::string compose(CodePoints& code_points) {
  // utf8proc 2.8 swallows this vowel after a Hangul syllable. It composes with nothing, so we cut before it.
  constexpr utf8proc_int32_t jungseong_o_yae = 0x11A7;
  std::string text;
  for (auto begin = code_points.begin(); begin != code_points.end();) {
    const auto end = std::find(begin + 1, code_points.end(), jungseong_o_yae);
    const auto count = utf8proc_normalize_utf32(&*begin, end - begin, nfc_options);
    assert(count > 0);
    std::for_each_n(begin, count,
                    [&](auto code_point) { text += to_utf8(static_cast<char32_t>(code_point)); });
    begin = end;
  }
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
