// Evaluates a shell's conditions: whether a command succeeds, as far as the script's text tells.
#pragma once

#include "actors/cli/import/words.hpp"

namespace baton::sglang {

struct Outcome {
  // From the surest to the least sure.
  enum class Basis {
    known,
    choice,  // An unknown is compared with a value. The script is read again with that value.
    guess,
  };

  bool is_true = true;
  Basis basis = Basis::known;
};

// A program is taken to succeed, and a file to exist.
inline constexpr Outcome assumed_success{true, Outcome::Basis::guess};

// A value that an unknown may have had, as in [ "$ROLE" = decode ].
struct Choice {
  Word unknown;
  Word value;
  bool is_spare = false;  // If set, a launch under this choice counts only if no other command has its role.

  auto operator<=>(const Choice&) const = default;
};

// Evaluates the words of `test`, [ ] or [[ ]], without the brackets. Adds to `choices` each value that an
// unknown is compared with.
Outcome evaluate_test(std::span<const Word> words, Inputs inputs, std::vector<Choice>& choices);

}  // namespace baton::sglang
