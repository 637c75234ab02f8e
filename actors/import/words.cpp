#include "actors/import/words.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "config/value.hpp"

namespace baton::sglang {
namespace {

// A few lines can double a variable again and again.
constexpr std::size_t most_expanded_bytes = 1 << 20;
constexpr int most_variable_depth = 16;

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

std::string_view leading_name(std::string_view text) {
  const auto is_part = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return {text.begin(), std::find_if_not(text.begin(), text.end(), is_part)};
}

std::string_view take(std::string_view& rest, std::size_t length) {
  const std::string_view taken = rest.substr(0, length);
  rest.remove_prefix(taken.size());
  return taken;
}

Word unknown(std::string_view written) {
  return {std::string(written), std::string(written)};
}

Word take_backquotes(std::string_view& rest, const Place& place) {
  const std::size_t end = rest.find('`', 1);
  if (end == rest.npos) place.fail("a ` is never closed");
  const std::string_view written = take(rest, end + 1);
  const bool is_comment = trim(written.substr(1)).starts_with('#');  // The way to have one in a long command.
  return is_comment ? Word{} : unknown(written);
}

}  // namespace

std::string Place::text() const {
  return excerpt(source) + ":" + std::to_string(line);
}

void Place::fail(std::string_view problem) const {
  throw std::runtime_error(text() + ": " + std::string(problem));
}

void Word::append(const Word& more) {
  text += more.text;
  if (unknown.empty()) unknown = more.unknown;
}

Word Word::piece(const std::string& part) const {
  const std::size_t start = unknown.empty() ? part.npos : part.find_first_of("$`<");
  if (start == part.npos) return {part};
  return {part, part.find(unknown) == part.npos ? part.substr(start) : unknown};
}

bool Variables::assign(const Word& word) {
  if (!is_assignment(word.text)) return false;
  const std::string name(leading_name(word.text));
  Word& value = values_[name];
  if (word.text[name.size()] == '=') value = {};
  value.append({word.text.substr(word.text.find('=') + 1), word.unknown});
  return true;
}

Word Variables::expand(std::string_view& rest, const Place& place, int depth) {
  if (depth > most_variable_depth) place.fail("the variables nest too deeply");
  if (rest.starts_with('`')) return take_backquotes(rest, place);
  if (rest.starts_with("$(")) return unknown(take_brackets(rest, '(', ')', place));
  if (rest.starts_with("${")) return expand_braces(take_brackets(rest, '{', '}', place), place, depth);
  if (rest.starts_with("$@") || rest.starts_with("$*")) {  // A pasted script has no arguments.
    take(rest, 2);
    return {};
  }
  const std::string name(leading_name(rest.substr(1)));
  const std::string_view written = take(rest, 1 + name.size());
  return name.empty() ? Word{"$"} : value_of(name, written, place);
}

Word Variables::value_of(const std::string& name, std::string_view written, const Place& place) {
  const auto found = values_.find(name);
  if (found == values_.end()) return name == "HOME" ? Word{"~"} : unknown(written);
  expanded_.insert(name);
  expanded_bytes_ += found->second.text.size() + found->second.unknown.size();
  if (expanded_bytes_ > most_expanded_bytes) place.fail("the variables expand to more than 1 MiB");
  return found->second;
}

Word Variables::expand_braces(std::string_view written, const Place& place, int depth) {
  std::string_view rest = written.substr(2, written.size() - 3);
  if (is_one_of(rest, {"@", "*"})) return {};
  const std::string name(take(rest, leading_name(rest).size()));
  if (rest.starts_with("[@]") || rest.starts_with("[*]")) take(rest, 3);
  if (rest.empty()) return value_of(name, written, place);

  const bool empty_is_unset = rest.starts_with(':');
  if (empty_is_unset) take(rest, 1);
  const auto found = values_.find(name);
  const bool is_set = found != values_.end() && !(empty_is_unset && found->second.text.empty());
  const std::string_view operation = take(rest, 1);
  if (operation == "+") return is_set ? expand_all(rest, place, depth) : Word{};
  if (!is_one_of(operation, {"-", "=", "?"})) return unknown(written);
  if (is_set) return value_of(name, written, place);
  if (operation == "?") return unknown("${" + name + "}");
  Word fallback = expand_all(rest, place, depth);
  if (operation == "=") set(name, fallback);
  return fallback;
}

Word Variables::expand_all(std::string_view text, const Place& place, int depth) {
  Word word;
  char quote = 0;
  while (!text.empty()) {
    const char next = text.front();
    if (quote != '\'' && (next == '$' || next == '`')) {
      word.append(expand(text, place, depth + 1));
      continue;
    }
    take(text, 1);
    if (next == quote) {
      quote = 0;
    } else if (quote == 0 && (next == '"' || next == '\'')) {
      quote = next;
    } else {
      word.text += next;
    }
  }
  return word;
}

bool is_assignment(std::string_view text) {
  const std::string_view name = take(text, leading_name(text).size());
  return !name.empty() && !is_digit(name.front()) && (text.starts_with('=') || text.starts_with("+="));
}

std::string_view take_brackets(std::string_view& rest, char open, char close, const Place& place) {
  int depth = 0;
  for (std::size_t index = 0; index < rest.size(); ++index) {
    if (rest[index] == open) ++depth;
    if (rest[index] == close && --depth == 0) return take(rest, index + 1);
  }
  place.fail(std::string("a ") + open + " is never closed");
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

bool matches(const std::string& text, std::string_view patterns) {
  const auto fits = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  return std::ranges::any_of(split(patterns, " "), fits);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::string_view piece = take(text, text.find_first_of(separators));
    if (!piece.empty()) pieces.emplace_back(piece);
    take(text, 1);
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  take(text, text.find_first_not_of(" \t"));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string excerpt(std::string_view text) {
  const std::string in_quotes = config::quote(text);
  return in_quotes.substr(1, in_quotes.size() - 2);
}

}  // namespace baton::sglang
