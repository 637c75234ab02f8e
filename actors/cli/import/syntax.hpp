// Parses a shell's text into a tree of commands. The text may be pasted from a terminal or a web page, so
// prompts and prose are allowed, and only a quote or a bracket that is never closed is an error.
#pragma once

#include <memory>

#include "actors/cli/import/words.hpp"

namespace baton::sglang {

inline constexpr int most_nesting = 64;
// Comes before each element in the word NAME=(...). No input contains this character.
inline constexpr char element_mark = '\0';

struct Input {
  enum class Kind { file, word, document, quoted_document };  // <FILE, <<<WORD, <<END and <<'END'.

  Kind kind = Kind::file;
  std::string text;
  Place place;
};

struct Command {
  enum class Kind {
    simple,      // `words`.
    list,        // `parts`, each after its `joint`.
    pipeline,    // `parts`.
    subshell,    // One part.
    test,        // The `words` of [[ ]].
    arithmetic,  // The one word of (( )).
    branch,      // The parts after `if`, `then` and `else`.
    loop,        // The parts after `while` and `do`.
    each,        // `for`: its `words` are the name and the values, and its one part is the body.
    cases,       // `case`: one word, and a part for each arm, whose `words` are its patterns.
    function,    // One word, and `body`.
    shebang,     // A "#!" line, which starts another script in the same text.
  };
  enum class Joint { always, if_true, if_false };  // ; && ||

  Kind kind = Kind::list;
  Place place;
  std::vector<std::string> words;  // As written, with their quotes.
  std::vector<Command> parts;
  std::shared_ptr<const Command> body;

  Joint joint = Joint::always;
  bool is_negated = false;
  // Set if the command follows a prompt. Empty if the prompt names no host.
  std::optional<std::string> prompt_host;
  std::shared_ptr<Input> input;
  std::optional<std::string> output_file;
};

// Lines end in LF.
Command parse_shell(std::string_view text, const Place& start);

// The length of the part of a word that `text` starts with: a quoted text, an expansion, an escaped
// character or a plain one.
std::size_t part_length(std::string_view text, bool is_in_quotes, const Place& place);

}  // namespace baton::sglang
