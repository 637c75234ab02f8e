#include "model/text/template/jinja/strings.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/printing.hpp"
#include "model/text/utf8.hpp"

namespace baton::model::jinja {
namespace {

auto is_one_of(const Value& characters) {
  return [&characters](char32_t code_point) {
    if (characters.is(Type::none)) return is_python_space(code_point);
    return characters.string().find(to_utf8(code_point)) != std::string::npos;
  };
}

std::string map_case(std::string_view text, utf8proc_int32_t (*map)(utf8proc_int32_t)) {
  std::string mapped;
  for_each_character(text, [&](std::string_view character) {
    mapped += to_utf8(static_cast<char32_t>(map(static_cast<utf8proc_int32_t>(first_code_point(character)))));
  });
  return mapped;
}

std::string reversed(std::string_view text) {
  std::string result;
  for (; !text.empty(); text.remove_suffix(last_character(text).size())) result += last_character(text);
  return result;
}

bool is_inside_word(char32_t code_point) {
  return !is_python_space(code_point);
}

bool is_inside_line(char32_t code_point) {
  return std::u32string_view(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029").find(code_point) ==
         std::u32string_view::npos;
}

void append_part(List& parts, std::string_view part) {
  check_items(parts.size() + 1);
  parts.emplace_back(part);
}

List split_words(std::string_view text, std::int64_t limit) {
  List words;
  for (text = strip_start(text); !text.empty(); text = strip_start(text)) {
    const std::size_t after = std::ssize(words) == limit ? 0 : trim_start(text, is_inside_word).size();
    append_part(words, text.substr(0, text.size() - after));
    text.remove_prefix(text.size() - after);
  }
  return words;
}

}  // namespace

bool is_python_space(char32_t code_point) {
  return is_white_space(code_point) || (code_point >= U'\x1C' && code_point <= U'\x1F');
}

std::string_view strip_start(std::string_view text, const Value& characters) {
  return trim_start(text, is_one_of(characters));
}

std::string_view strip_end(std::string_view text, const Value& characters) {
  return trim_end(text, is_one_of(characters));
}

std::string_view strip(std::string_view text, const Value& characters) {
  return strip_end(strip_start(text, characters), characters);
}

std::string to_upper(std::string_view text) {
  return map_case(text, utf8proc_toupper);
}

std::string to_lower(std::string_view text) {
  return map_case(text, utf8proc_tolower);
}

std::string capitalize(std::string_view text) {
  if (text.empty()) return {};
  const std::string_view first = first_character(text);
  return map_case(first, utf8proc_totitle) + to_lower(text.substr(first.size()));
}

std::string replace(std::string_view text, std::string_view from, std::string_view to, std::int64_t limit) {
  std::string result;
  for (std::int64_t count = 0; count != limit; ++count) {
    std::size_t found = text.find(from);
    // The empty string is found at each end and between any two characters.
    if (from.empty() && count > 0)
      found = text.empty() ? std::string_view::npos : first_character(text).size();
    if (found == std::string_view::npos) break;
    result += text.substr(0, found);
    result += to;
    check_text_bytes(result.size());
    text.remove_prefix(found + from.size());
  }
  result += text;
  return result;
}

List split(std::string_view text, const Value& separator, std::int64_t limit) {
  if (separator.is(Type::none)) return split_words(text, limit);
  if (separator.string().empty()) fail("cannot split at an empty separator");
  List parts;
  while (std::ssize(parts) != limit) {
    const std::size_t found = text.find(separator.string());
    if (found == std::string_view::npos) break;
    append_part(parts, text.substr(0, found));
    text.remove_prefix(found + separator.string().size());
  }
  append_part(parts, text);
  return parts;
}

List split_from_end(std::string_view text, const Value& separator, std::int64_t limit) {
  const Value mirrored = separator.is(Type::none) ? separator : Value(reversed(separator.string()));
  List parts = split(reversed(text), mirrored, limit);
  for (Value& part : parts) part = Value(reversed(part.string()));
  std::reverse(parts.begin(), parts.end());
  return parts;
}

List split_lines(std::string_view text) {
  List lines;
  while (!text.empty()) {
    const std::string_view rest = trim_start(text, is_inside_line);
    append_part(lines, text.substr(0, text.size() - rest.size()));
    if (rest.empty()) break;
    text = rest.substr(rest.starts_with("\r\n") ? 2 : first_character(rest).size());
  }
  return lines;
}

std::string join(const List& items, std::string_view separator) {
  std::string text;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (index > 0) text += separator;
    text += to_text(items[index]);
    check_text_bytes(text.size());
  }
  return text;
}

}  // namespace baton::model::jinja
