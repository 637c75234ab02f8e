// JSON Schema's numeric bounds and multipleOf, as regular languages of decimal numerals with no exponent.
#pragma once

#include <cstdint>
#include <string>

#include "model/text/grammar/schema/language.hpp"

namespace baton::model::grammar {

// The shortest numeral that reads back as this value.
std::string numeral_of(double value);

enum class Comparison : std::uint8_t { at_least, more_than, at_most, less_than };

Language all_numerals();
Language numerals(Comparison comparison, const std::string& bound);
// Exact, so 0.07 is a multiple of 0.01. Throws Unenforceable if the DFA is too large.
Language multiples_of(const std::string& step);

// The numerals that a grammar allows where a bound or multipleOf applies. A numeral with a fraction has at
// most 15 significant digits, so reading it into a double does not change how it compares with any bound.
Language exact_numerals(bool with_fractions);
// The numerals that a grammar allows elsewhere, which may have an exponent.
Language free_numerals();

}  // namespace baton::model::grammar
