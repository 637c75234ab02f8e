// Expands words as bash does: quotes, variables, arrays, arithmetic, braces and commands' output.
#pragma once

#include "actors/cli/import/variables.hpp"

namespace baton::sglang {

// The variable that holds a script's or a function's arguments. A pasted script does not have it, so its $1
// is unknown.
inline constexpr const char* arguments_name = "@";

// What an expansion needs from the shell that it is in.
class ExpansionContext {
 public:
  virtual Variables& variables() = 0;
  virtual const Place& place() const = 0;
  // What $(script) prints.
  virtual Word output_of(std::string_view script) = 0;
  // The value that an unknown is taken to have, or else `value` itself.
  virtual Word resolved(const Word& value) = 0;
  // Reports that `input` has a role as its default, as in ${1:-prefill}. On other hosts the input may have
  // been another role.
  virtual void offer_roles(const Word& input) = 0;
  virtual Inputs inputs() const = 0;
  // Counts work, in bytes. Throws when the script has taken too much work.
  virtual void spend(std::size_t bytes) = 0;

 protected:
  ~ExpansionContext() = default;
};

// Expands a command's word, which may become several words or none.
Words expand_words(std::string_view written, ExpansionContext& context);
// The value of an assignment, which is never split.
Word expand_word(std::string_view written, ExpansionContext& context);
// A here-document, in which quotes are plain text.
Word expand_document(std::string_view written, ExpansionContext& context);

// Carries out NAME=VALUE, NAME+=VALUE, NAME[KEY]=VALUE or NAME=(...), and gives the name.
std::string expand_assignment(std::string_view written, ExpansionContext& context);
bool is_shell_assignment(std::string_view written);

// Whether a variable of this name is likely to come from outside the script: an argument, a role or a key.
bool is_input_name(const std::string& name);

// The numbers of `seq FIRST STEP LAST`. None if there are too many.
std::optional<Words> numbers_from(std::int64_t first, std::int64_t step, std::int64_t last,
                                  std::size_t width);

}  // namespace baton::sglang
