#include "model/text/template/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/strings.hpp"
#include "model/text/utf8.hpp"

namespace baton::model::jinja {
namespace {

constexpr std::size_t npos = std::string_view::npos;

bool is_digit(char character) {
  return character >= '0' && character <= '9';
}

bool starts_name(char character) {
  return character == '_' || (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

// Jinja reads any line ending as \n, and drops the one that ends the template.
std::string normalize_lines(std::string_view source) {
  std::string text = replace(replace(valid_utf8(source), "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() {
    try {
      while (!rest_.empty()) lex_text_and_tag();
    } catch (const TemplateError& error) {
      fail("line {}: {}", line_, error.what());
    }
    emit(Lexeme::Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  char peek(std::size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view prefix) {
    const bool is_there = rest_.starts_with(prefix);
    if (is_there) take(prefix.size());
    return is_there;
  }

  void skip_spaces() { take(rest_.size() - strip_start(rest_).size()); }

  void emit(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  std::size_t find_tag() const {
    std::size_t brace = rest_.find('{');
    while (brace != npos && std::string_view("{%#").find(peek(brace + 1)) == npos) {
      brace = rest_.find('{', brace + 1);
    }
    return brace;
  }

  // Drops the spaces before a tag that has its line to itself so far.
  std::string_view without_indentation(std::string_view text) const {
    const std::size_t line_start = text.rfind('\n') + 1;
    const auto offset = static_cast<std::size_t>(text.data() - source_.data());
    const bool starts_line = line_start > 0 || offset == 0 || source_[offset - 1] == '\n';
    return starts_line && strip_start(text.substr(line_start)).empty() ? text.substr(0, line_start) : text;
  }

  void lex_text_and_tag() {
    std::string_view text = take(find_tag());
    const std::string_view opener = take(2);
    if (skip("-")) {
      text = strip_end(text);
    } else if (!skip("+") && (opener == "{%" || opener == "{#")) {
      text = without_indentation(text);
    }
    if (!text.empty()) emit(Lexeme::Kind::text, text);
    if (opener == "{#") skip_comment();
    if (opener == "{{") lex_tag(opener, "}}");
    if (opener == "{%") lex_tag(opener, "%}");
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == npos) fail("a comment is not closed");
    const bool has_sign = end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+');
    take(has_sign ? end - 1 : end);
    skip_closer("#}");
  }

  bool skip_closer(std::string_view closer) {
    const bool trims_line = closer != "}}";
    const char sign = peek() == '-' || (peek() == '+' && trims_line) ? peek() : '\0';
    const std::size_t sign_length = sign == '\0' ? 0 : 1;
    if (!rest_.substr(sign_length).starts_with(closer)) return false;
    take(sign_length + closer.size());
    if (sign == '-') skip_spaces();
    if (sign == '\0' && trims_line) skip("\n");
    return true;
  }

  void lex_tag(std::string_view opener, std::string_view closer) {
    emit(Lexeme::Kind::symbol, opener);
    open_braces_ = 0;
    skip_spaces();
    // What follows this tag need not lex, so the parser might never get to name it.
    if (opener == "{%" && rest_.starts_with("raw")) fail("the tag 'raw' is not supported");
    while (open_braces_ > 0 || !skip_closer(closer)) {
      if (rest_.empty()) fail("'{}' is not closed", opener);
      lex_in_tag();
      skip_spaces();
    }
    emit(Lexeme::Kind::symbol, closer);
  }

  void lex_in_tag() {
    if (peek() == '\'' || peek() == '"') {
      lex_string();
    } else if (is_digit(peek())) {
      lex_number();
    } else if (starts_name(peek())) {
      std::size_t length = 1;
      while (starts_name(peek(length)) || is_digit(peek(length))) ++length;
      emit(Lexeme::Kind::name, take(length));
    } else {
      lex_symbol();
    }
  }

  void lex_symbol() {
    for (const std::string_view symbol : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (!skip(symbol)) continue;
      emit(Lexeme::Kind::symbol, symbol);
      return;
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek()) == npos) {
      fail("unexpected character '{}'", first_character(rest_));
    }
    if (peek() == '{') ++open_braces_;
    if (peek() == '}') --open_braces_;
    emit(Lexeme::Kind::symbol, take(1));
  }

  std::size_t end_of_digits(std::size_t offset) const {
    while (is_digit(peek(offset)) || (peek(offset) == '_' && is_digit(peek(offset + 1)))) ++offset;
    return offset;
  }

  void lex_number() {
    std::size_t length = end_of_digits(0);
    // In `rows.0.1` the numbers are indices.
    const bool is_index = lexemes_.back().kind == Lexeme::Kind::symbol && lexemes_.back().text == ".";
    if (!is_index && peek(length) == '.' && is_digit(peek(length + 1))) length = end_of_digits(length + 1);
    if (peek(length) == 'e' || peek(length) == 'E') {
      const std::size_t exponent = length + (peek(length + 1) == '-' || peek(length + 1) == '+' ? 2 : 1);
      if (is_digit(peek(exponent))) length = end_of_digits(exponent);
    }
    emit(Lexeme::Kind::number, replace(take(length), "_", "", -1));
  }

  void lex_string() {
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) fail("a string is not closed");
      text += skip("\\") ? lex_escape() : std::string(take(1));
    }
    emit(Lexeme::Kind::string, text);
  }

  // Python's escapes. One that it does not know keeps its backslash.
  std::string lex_escape() {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    if (const std::size_t index = letters.find(peek()); index != npos) {
      take(1);
      return std::string(meanings.substr(index, 1));
    }
    if (skip("\n")) return "";
    if (skip("x")) return lex_code_point(2, 16);
    if (skip("u")) return lex_code_point(4, 16);
    if (skip("U")) return lex_code_point(8, 16);
    if (peek() == 'N') fail("the escape '\\N' is not supported");
    std::size_t octal_digits = 0;
    while (octal_digits < 3 && peek(octal_digits) >= '0' && peek(octal_digits) <= '7') ++octal_digits;
    return octal_digits > 0 ? lex_code_point(octal_digits, 8) : "\\";
  }

  std::string lex_code_point(std::size_t length, int base) {
    const std::string_view digits = take(length);
    std::uint32_t code_point = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code_point, base).ptr;
    const bool is_character = code_point < 0xD800 || (code_point > 0xDFFF && code_point <= 0x10FFFF);
    if (static_cast<std::size_t>(end - digits.data()) != length || !is_character) {
      fail("a string has an escape that names no character");
    }
    return to_utf8(code_point);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  int open_braces_ = 0;  // Inside a dict, }} closes no tag.
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  return Lexer(normalize_lines(source)).run();
}

}  // namespace baton::model::jinja
