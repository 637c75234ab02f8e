// Parses the regular expressions of ECMAScript, with Python's and Rust's spellings of the same features.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/text/grammar/schema/character_set.hpp"

namespace baton::model::grammar {

struct Expression {
  enum class Kind : std::uint8_t { character, sequence, choice, repeat, start, end, lookahead, lookbehind };

  Kind kind = Kind::sequence;
  std::vector<Expression> parts;
  // Engines disagree on classes: \d is ASCII in ECMAScript, and any digit in Python.
  CharacterSet in_every_engine;
  CharacterSet in_some_engine;
  int min_count = 0;
  int max_count = 0;
  bool is_negative = false;  // Of a lookahead or lookbehind.
};

// Throws GrammarError for bad syntax, and Unenforceable for a feature such as a backreference.
Expression parse_regex(std::string_view pattern);

}  // namespace baton::model::grammar
