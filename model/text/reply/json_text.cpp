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

bool skip_word(std::string_view& text, std::string_view word) {
  const bool is_there = text.starts_with(word);
  if (is_there) text.remove_prefix(word.size());
  return is_there;
}

bool skip_punctuation(std::string_view& text, char mark) {
  while (skip_one_of(text, reply_spaces)) continue;
  return skip_one_of(text, {&mark, 1});
}

JsonTypes skip_number(std::string_view& text) {
  skip_one_of(text, "-");
  if (!skip_one_of(text, "0") && !skip_digits(text)) return 0;
  const bool has_point = skip_one_of(text, ".");
  if (has_point && !skip_digits(text)) return 0;
  if (!skip_one_of(text, "eE")) return has_point ? json_fraction : json_integer;
  skip_one_of(text, "+-");
  return skip_digits(text) ? json_fraction : 0;
}

bool skip_escape(std::string_view& text) {
  if (!skip_one_of(text, "u")) return skip_one_of(text, R"("\/bfnrt)");
  int digits = 0;
  while (digits < 4 && skip_one_of(text, "0123456789abcdefABCDEF")) ++digits;
  return digits == 4;
}

// From just after its opening quote.
bool skip_string(std::string_view& text) {
  while (!text.empty()) {
    const auto next = static_cast<unsigned char>(text.front());
    text.remove_prefix(1);
    if (next == '"') return true;
    if (next < ' ' || (next == '\\' && !skip_escape(text))) return false;
  }
  return false;
}

// Of an array or an object, it skips only the opening bracket.
JsonTypes skip_value_start(std::string_view& text) {
  if (skip_punctuation(text, '"')) return skip_string(text) ? json_text : 0;
  if (skip_punctuation(text, '{')) return json_object;
  if (skip_punctuation(text, '[')) return json_array;
  if (skip_word(text, "true") || skip_word(text, "false")) return json_boolean;
  return skip_word(text, "null") ? json_null : skip_number(text);
}

bool skip_key(std::string_view& text) {
  return skip_punctuation(text, '"') && skip_string(text) && skip_punctuation(text, ':');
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

std::string_view python_word_as_json(std::string_view word) {
  if (word == "True") return "true";
  if (word == "False") return "false";
  return word == "None" ? "null" : word;
}

JsonTypes json_type_of(std::string_view text) {
  JsonTypes outermost = 0;
  std::string closers;  // Of the arrays and objects that are open.
  while (true) {
    if (closers.ends_with('}') && !skip_key(text)) return 0;
    const JsonTypes type = skip_value_start(text);
    if (type == 0) return 0;
    if (closers.empty()) outermost = type;
    if (type == json_object || type == json_array) {
      closers += type == json_object ? '}' : ']';
      if (!skip_punctuation(text, closers.back())) continue;
      closers.pop_back();
    }
    while (!closers.empty() && skip_punctuation(text, closers.back())) closers.pop_back();
    if (closers.empty()) return without_spaces_around(text).empty() ? outermost : 0;
    if (!skip_punctuation(text, ',')) return 0;
  }
}

}  // namespace baton::model
