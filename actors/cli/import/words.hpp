// The words of pasted commands. Nothing is ever run, so parts of a word may be unknown.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton::sglang {

struct Place {
  std::string source;
  int line = 1;

  bool operator==(const Place&) const = default;
  std::string text() const;
  [[noreturn]] void fail(std::string_view problem) const;
};

// Text that may hold *unknowns*: parts whose value the script does not give, such as $MODEL or $(hostname).
using Word = std::string;
using Words = std::vector<Word>;

// What one reading of a script assumes of the variables that the script uses but does not set.
enum class Inputs { mostly_unset, given };

// An unknown is coded in bytes that mean nothing to a shell. So it stays in one piece when its word is split,
// or is read again by an inner shell, as in ssh HOST "... $ADDRESS ...".
Word unknown(std::string_view written);
bool has_unknown(std::string_view word);
// Whether the word is one unknown and nothing else.
bool is_unknown(std::string_view word);
// Empty if there is none.
Word first_unknown(std::string_view word);
// The word with each unknown as the script wrote it.
std::string as_written(std::string_view word);

// Users' text, fit for a message or a comment: short, with no control character, and cut before any secret.
std::string excerpt(std::string_view word);
std::string quoted_excerpt(std::string_view word);
// Whether a flag or a variable of this name may hold a key or a password.
bool is_secret_name(std::string_view name);

// The name of a variable that `text` starts with, or nothing.
std::string_view leading_name(std::string_view text);
// As in NAME=VALUE or NAME+=VALUE.
bool is_assignment(std::string_view text);
std::optional<std::int64_t> whole_number(std::string_view text);
// What follows the last slash.
std::string file_name(std::string_view path);

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices);
// `patterns` are shell patterns, with spaces between.
bool matches(const std::string& text, std::string_view patterns);
bool matches_pattern(const std::string& text, const std::string& pattern);
// Leaves out empty pieces.
Words split(std::string_view text, std::string_view separators);
Word join(std::span<const Word> words, std::string_view separator = " ");
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// Takes the first `length` bytes off `rest`, or all that it has.
std::string_view take(std::string_view& rest, std::size_t length);
// Removes `start` from the front of `rest`, if it is there.
bool skip(std::string_view& rest, std::string_view start);

}  // namespace baton::sglang
