#include "actors/cli/import/words.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

#include "config/value.hpp"

namespace baton::sglang {
namespace {

// No UTF-8 text holds these. Between them, each byte is written as two bytes from 0x80 to 0x8F.
constexpr char unknown_start = '\xFE';
constexpr char unknown_end = '\xFF';

std::string decoded(std::string_view word, bool hides_arguments) {
  std::string text;
  while (!word.empty()) {
    text += take(word, word.find(unknown_start));
    take(word, 1);
    const std::string_view halves = take(word, word.find(unknown_end));
    take(word, 1);
    std::string written;
    for (std::size_t index = 0; index + 1 < halves.size(); index += 2) {
      written += static_cast<char>((halves[index] & 15) << 4 | (halves[index + 1] & 15));
    }
    const bool has_arguments = written.starts_with("$(") && written.find(' ') != written.npos;
    text += hides_arguments && has_arguments ? written.substr(0, written.find(' ')) + " ...)" : written;
  }
  return text;
}

// Where a secret may start: after "--api-key ", "\"password\":" or "Bearer ", or in "redis://me:word@host".
std::size_t secret_start(const std::string& text) {
  const std::string lower = lower_case(text);
  std::size_t start = text.npos;
  for (const std::string_view word : {"key", "keys", "token", "password", "secret", "bearer"}) {
    for (const char separator : {' ', '=', ':', '"', '\''}) {
      const std::size_t found = lower.find(std::string(word) + separator);
      if (found != text.npos) start = std::min(start, found + word.size() + 1);
    }
  }
  const std::size_t scheme = text.find("://");
  if (scheme != text.npos && text.find('@', scheme) != text.npos) start = std::min(start, scheme + 3);
  return start;
}

}  // namespace

std::string Place::text() const {
  const std::string in_quotes = config::quote(as_written(source));
  return in_quotes.substr(1, in_quotes.size() - 2) + ":" + std::to_string(line);
}

void Place::fail(std::string_view problem) const {
  throw std::runtime_error(text() + ": " + std::string(problem));
}

Word unknown(std::string_view written) {
  Word word(1, unknown_start);
  for (const unsigned char letter : as_written(written)) {
    word += static_cast<char>(0x80 | letter >> 4);
    word += static_cast<char>(0x80 | (letter & 15));
  }
  return word + unknown_end;
}

bool has_unknown(std::string_view word) {
  return word.find(unknown_start) != word.npos;
}

bool is_unknown(std::string_view word) {
  return word.starts_with(unknown_start) && word.find(unknown_end) == word.size() - 1;
}

Word first_unknown(std::string_view word) {
  take(word, word.find(unknown_start));
  return Word(word.substr(0, word.find(unknown_end) + 1));
}

std::string as_written(std::string_view word) {
  return decoded(word, /*hides_arguments=*/false);
}

std::string excerpt(std::string_view word) {
  const std::string in_quotes = quoted_excerpt(word);
  return in_quotes.substr(1, in_quotes.size() - 2);
}

std::string quoted_excerpt(std::string_view word) {
  const std::string text = decoded(word, /*hides_arguments=*/true);
  const std::size_t secret = secret_start(text);
  return config::quote(secret < text.size() ? text.substr(0, secret) + "..." : text);
}

bool is_secret_name(std::string_view name) {
  return matches(lower_case(name),
                 "*key *keys *key[-_]* *token *pass *password* *passwd* *secret* *credential*");
}

std::string_view leading_name(std::string_view text) {
  if (!text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0) return {};
  const auto is_part = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return {text.begin(), std::find_if_not(text.begin(), text.end(), is_part)};
}

bool is_assignment(std::string_view text) {
  const std::string_view name = take(text, leading_name(text).size());
  return !name.empty() && (text.starts_with('=') || text.starts_with("+="));
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string file_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

bool matches(const std::string& text, std::string_view patterns) {
  for (std::string pattern; !patterns.empty(); take(patterns, 1)) {
    pattern = take(patterns, patterns.find(' '));
    if (matches_pattern(text, pattern)) return true;
  }
  return false;
}

bool matches_pattern(const std::string& text, const std::string& pattern) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

Words split(std::string_view text, std::string_view separators) {
  Words pieces;
  while (!text.empty()) {
    const std::string_view piece = take(text, text.find_first_of(separators));
    if (!piece.empty()) pieces.emplace_back(piece);
    take(text, 1);
  }
  return pieces;
}

Word join(std::span<const Word> words, std::string_view separator) {
  Word joined;
  for (const Word& word : words) {
    if (&word != words.data()) joined += separator;
    joined += word;
  }
  return joined;
}

std::string_view trim(std::string_view text) {
  take(text, text.find_first_not_of(" \t"));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower;
  for (const unsigned char letter : text) lower += static_cast<char>(std::tolower(letter));
  return lower;
}

std::string_view take(std::string_view& rest, std::size_t length) {
  const std::string_view taken = rest.substr(0, length);
  rest.remove_prefix(taken.size());
  return taken;
}

bool skip(std::string_view& rest, std::string_view start) {
  if (!rest.starts_with(start)) return false;
  rest.remove_prefix(start.size());
  return true;
}

}  // namespace baton::sglang
