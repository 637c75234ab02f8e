// The Jinja parsers' position in a template's lexemes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/template/jinja/lexer.hpp"

namespace baton::model::jinja {

// A `word` is a name or a symbol, never a string or text with the same spelling.
class Cursor {
 public:
  explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  // Past the last lexeme, these keep giving the end.
  const Lexeme& peek(std::size_t offset = 0) const;
  const Lexeme& take();

  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, std::size_t offset = 0) const;
  bool skip(std::string_view word);

  // These throw TemplateError if something else comes next.
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  // The line of the lexeme that was taken last.
  int line() const { return line_; }

 private:
  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int line_ = 1;
};

}  // namespace baton::model::jinja
