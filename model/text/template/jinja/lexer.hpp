// Cuts a Jinja template into lexemes, and applies the whitespace rules: trim_blocks, lstrip_blocks, - and +.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace baton::model::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t {
    text,    // Outside any tag.
    name,    // Keywords too.
    symbol,  // Operators and brackets, and the {{ }} {% %} of tags.
    string,  // Without its quotes, and with its escapes resolved.
    number,  // Without its underscores.
    end,
  };

  Kind kind;
  std::string text;
  int line;
};

// The last lexeme is the end. Throws TemplateError.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace baton::model::jinja
