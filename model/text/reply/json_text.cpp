#include "model/text/reply/json_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace baton::model {
namespace {

bool is_one_of(char character, std::string_view characters) {
  return characters.find(character) != std::string_view::npos;
}

bool skip_one_of(std::string_view& text, std::string_view characters) {
  const bool is_there = !text.empty() && is_one_of(text.front(), characters);
  if (is_there) text.remove_prefix(1);
  return is_there;
}

bool skip_digits(std::string_view& text) {
  const std::size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
  text.remove_prefix(count);
  return count > 0;
}

bool is_number(std::string_view text) {
  skip_one_of(text, "-");
  if (!skip_one_of(text, "0") && !skip_digits(text)) return false;
  if (skip_one_of(text, ".") && !skip_digits(text)) return false;
  if (!skip_one_of(text, "eE")) return text.empty();
  skip_one_of(text, "+-");
  return skip_digits(text) && text.empty();
}

}  // namespace

std::string_view JsonScanner::take(UnreadText& text) {
  std::size_t length = 0;
  for (const char next : text.rest()) {
    has_ended_ = has_ended_ || ends_before(next);
    if (has_ended_) break;
    advance(next);
    ++length;
  }
  return text.take(length);
}

bool JsonScanner::ends_before(char next) const {
  if (is_in_string_) return false;
  return is_one_of(next, "<`") || (depth_ == 0 && is_one_of(next, ",:]} \t\r\n"));
}

void JsonScanner::advance(char next) {
  if (is_escaped_) {
    is_escaped_ = false;
  } else if (next == '"') {
    is_in_string_ = !is_in_string_;
    has_ended_ = !is_in_string_ && depth_ == 0;
  } else if (is_in_string_) {
    is_escaped_ = next == '\\';
  } else if (is_one_of(next, "[{")) {
    ++depth_;
  } else if (is_one_of(next, "]}")) {
    has_ended_ = --depth_ == 0;
  }
}

std::string json_escaped(std::string_view text) {
  constexpr std::string_view named = "\"\\\b\f\n\r\t";
  constexpr std::string_view names = "\"\\bfnrt";
  std::string escaped;
  for (const char character : text) {
    if (is_one_of(character, named)) {
      escaped += {'\\', names[named.find(character)]};
    } else if (static_cast<unsigned char>(character) < ' ') {
      escaped += fmt::format("\\u{:04x}", static_cast<int>(character));
    } else {
      escaped += character;
    }
  }
  return escaped;
}

std::string json_quoted(std::string_view text) {
  return '"' + json_escaped(text) + '"';
}

std::optional<std::string> json_unquoted(std::string_view spelling) {
  if (!spelling.starts_with('"')) return std::nullopt;
  const auto value = nlohmann::json::parse(spelling, nullptr, /*allow_exceptions=*/false);
  if (!value.is_string()) return std::nullopt;
  return value.get<std::string>();
}

bool is_json_word(std::string_view text) {
  return text == "true" || text == "false" || text == "null" || is_number(text);
}

}  // namespace baton::model
