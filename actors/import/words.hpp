// The words of pasted commands, and the variables in them. Nothing is ever run.
#pragma once

#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace baton::sglang {

struct Place {
  std::string source;
  int line = 1;

  std::string text() const;
  [[noreturn]] void fail(std::string_view problem) const;
};

struct Word {
  std::string text;
  // The first part whose value the text does not give, such as "$MODEL" or "$(nproc)". `text` has it as
  // written.
  std::string unknown;

  bool operator==(const Word&) const = default;
  void append(const Word& more);
  // `part` of the text, as a word of its own.
  Word piece(const std::string& part) const;
};

using Words = std::vector<Word>;

// Parts the elements of an array in a variable's value. No input holds it.
inline constexpr char element_separator = '\0';

class Variables {
 public:
  // Does nothing, and returns false, unless `word` is NAME=VALUE or NAME+=VALUE.
  bool assign(const Word& word);
  void set(const std::string& name, const Word& value) { values_[name] = value; }
  void unset(const std::string& name) { values_.erase(name); }
  const std::map<std::string, Word>& all() const { return values_; }
  bool was_expanded(const std::string& name) const { return expanded_.contains(name); }

  // Takes the expansion that `rest` starts with, at a $ or a backquote, and gives its value.
  Word expand(std::string_view& rest, const Place& place, int depth = 0);

 private:
  Word value_of(const std::string& name, std::string_view written, const Place& place);
  Word expand_braces(std::string_view written, const Place& place, int depth);
  Word expand_all(std::string_view text, const Place& place, int depth);

  std::map<std::string, Word> values_;
  std::set<std::string> expanded_;
  std::size_t expanded_bytes_ = 0;
};

bool is_assignment(std::string_view text);
// Takes from `rest` up to the bracket that closes its first one.
std::string_view take_brackets(std::string_view& rest, char open, char close, const Place& place);

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices);
// `patterns` are shell patterns, with spaces between.
bool matches(const std::string& text, std::string_view patterns);
// Leaves out empty pieces.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string_view trim(std::string_view text);
// Users' text, fit for a message or a comment: short, and without control characters.
std::string excerpt(std::string_view text);

}  // namespace baton::sglang
