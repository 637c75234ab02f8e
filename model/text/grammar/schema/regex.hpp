// The language of a regular expression, with its lookaheads and anchors.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/text/grammar/schema/language.hpp"

namespace baton::model::grammar {

// Validators differ at the edges, such as on whether \d matches an Arabic digit. What we write must be `sure`
// to match. To be sure that a text does not match, we ask whether a match is `possible`.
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
