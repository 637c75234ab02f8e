#include "model/text/template/jinja/cursor.hpp"

#include <algorithm>

#include "model/text/template/jinja/fail.hpp"

namespace baton::model::jinja {

const Lexeme& Cursor::peek(std::size_t offset) const {
  return lexemes_[std::min(position_ + offset, lexemes_.size() - 1)];
}

const Lexeme& Cursor::take() {
  const Lexeme& lexeme = peek();
  line_ = lexeme.line;
  ++position_;
  return lexeme;
}

bool Cursor::at(std::string_view word, std::size_t offset) const {
  const Lexeme& lexeme = peek(offset);
  return (lexeme.kind == Lexeme::Kind::name || lexeme.kind == Lexeme::Kind::symbol) && lexeme.text == word;
}

bool Cursor::skip(std::string_view word) {
  const bool is_there = at(word);
  if (is_there) take();
  return is_there;
}

void Cursor::expect(std::string_view word) {
  if (!skip(word)) fail_expecting(fmt::format("'{}'", word));
}

std::string Cursor::expect_name() {
  if (!at(Lexeme::Kind::name)) fail_expecting("a name");
  return take().text;
}

void Cursor::fail_expecting(std::string_view expected) const {
  if (at(Lexeme::Kind::end)) fail("expected {}, but the template ends", expected);
  fail("expected {}, not '{}'", expected, peek().text);
}

}  // namespace baton::model::jinja
