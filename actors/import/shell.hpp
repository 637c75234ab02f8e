// Cuts a shell's text into simple commands, and those into words.
#pragma once

#include <optional>

#include "actors/import/words.hpp"

namespace baton::sglang {

struct Command {
  Words words;  // Without its prompt and its redirections. There may be none.
  Place place;
  char ending = '\n';  // Or one of ; & | ( )
};

class ShellReader {
 public:
  // Lines end in LF. Each command is expanded with `variables` as they are when it is read.
  ShellReader(std::string_view text, Place start, Variables& variables)
      : rest_(text), counted_(text), place_(std::move(start)), variables_(variables) {}

  std::optional<Command> next();

 private:
  const Place& here();
  bool skip(std::string_view text);
  void skip_line();
  bool skip_continuation();
  void skip_blanks();
  void skip_prompt();
  bool skip_redirection();
  bool at_word_end() const;

  void read_word(Words& words);
  void read_part(Words& words);
  void read_single_quotes();
  void read_double_quotes(Words& words);
  void read_array();
  void add_expansion(Words& words, bool splits);
  void add(const Word& part);
  void end_word(Words& words);

  std::string_view rest_;
  std::string_view counted_;  // What was left when `place_` was last brought up to date.
  Place place_;
  Variables& variables_;
  std::optional<Word> word_;  // Being read.
  bool has_prompt_ = false;
};

}  // namespace baton::sglang
