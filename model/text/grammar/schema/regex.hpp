// Compiles a regular expression, with its lookaheads and anchors, to a DFA.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/text/grammar/schema/language.hpp"

namespace baton::model::grammar {

// Validators differ in details, such as whether \d matches an Arabic digit. A `sure` reading has the texts
// that every validator matches, and is what a grammar allows. A `possible` reading has the texts that some
// validator matches, and is used to rule a match out.
enum class Reading : std::uint8_t { sure, possible };

inline Reading opposite(Reading reading) {
  return reading == Reading::sure ? Reading::possible : Reading::sure;
}

// These throw GrammarError for bad syntax, and Unenforceable for a feature that we lack or too large a DFA.

// The texts that match from their start to their end.
Language full_matches(std::string_view pattern, Reading reading = Reading::sure);
// The texts with a match anywhere in them, as for JSON Schema's `pattern`.
Language partial_matches(std::string_view pattern, Reading reading);

// The texts that have `part` in them.
Language containing(std::string_view part);

}  // namespace baton::model::grammar
