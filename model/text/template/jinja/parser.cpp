#include "model/text/template/jinja/parser.hpp"

#include <algorithm>
#include <set>

#include "model/text/template/jinja/expression_parser.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"

namespace baton::model::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : cursor_(lex(source)) {}

  Block run() {
    Block block;
    try {
      while (!cursor_.at(Lexeme::Kind::end)) block.push_back(parse_statement());
    } catch (const TemplateError& error) {
      fail("line {}: {}", cursor_.line(), error.what());
    }
    check_called_names();
    return block;
  }

 private:
  // A request's variables hold no functions, so every name that can be called is known by now.
  void check_called_names() const {
    for (const auto& [name, line] : expressions_.called_names()) {
      const bool is_global = name == "namespace" || find_builtin(global_functions(), name) != nullptr;
      if (!is_global && !bound_names_.contains(name)) {
        fail("line {}: the function '{}' is not supported", line, name);
      }
    }
  }

  std::string parse_bound_name() { return *bound_names_.insert(cursor_.expect_name()).first; }

  // From the end of the opening tag, up to the name of one of the `closers`.
  Block parse_body(std::initializer_list<std::string_view> closers) {
    const Descent descent(depth_, max_nesting);
    const auto is_next = [&](std::string_view closer) { return cursor_.at("{%") && cursor_.at(closer, 1); };
    cursor_.skip(":");
    cursor_.expect("%}");
    Block body;
    while (std::none_of(closers.begin(), closers.end(), is_next)) {
      if (cursor_.at(Lexeme::Kind::end)) cursor_.fail_expecting(fmt::format("'{}'", *closers.begin()));
      body.push_back(parse_statement());
    }
    cursor_.take();
    return body;
  }

  // A body that `break` and `continue` cannot leave.
  Block parse_sealed_body(std::string_view closer) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    Block body = parse_body({closer});
    cursor_.expect(closer);
    is_in_loop_ = was_in_loop;
    return body;
  }

  Statement parse_statement() {
    const Lexeme& first = cursor_.take();
    if (first.kind == Lexeme::Kind::text) return {first.line, Print{{.constant = Value(first.text)}}};
    const bool prints = first.text == "{{";
    Statement statement{first.line, prints ? Print{expressions_.parse_bare_tuple()} : parse_tag()};
    cursor_.expect(prints ? "}}" : "%}");
    return statement;
  }

  Statement::Action parse_tag() {
    const std::string tag = cursor_.expect_name();
    if (tag == "if") return parse_if();
    if (tag == "for") return parse_for();
    if (tag == "set") return parse_set();
    if (tag == "macro") return parse_macro();
    if (tag == "filter")
      return parse_capture(std::nullopt, expressions_.parse_filter(body_text()), "endfilter");
    // It only marks the assistant's text for training.
    if (tag == "generation") return parse_capture(std::nullopt, body_text(), "endgeneration");
    if (tag == "break" || tag == "continue") {
      if (!is_in_loop_) fail("'{}' is outside a loop", tag);
      return tag == "break" ? Flow::leave_loop : Flow::next_round;
    }
    if (tag.starts_with("end") || tag == "else" || tag == "elif") fail("unexpected '{}'", tag);
    fail("the tag '{}' is not supported", tag);
  }

  If parse_if() {
    If statement;
    do {
      const int line = cursor_.line();
      Expression condition = expressions_.parse_bare_tuple();
      statement.branches.push_back({line, std::move(condition), parse_body({"endif", "elif", "else"})});
    } while (cursor_.skip("elif"));
    if (cursor_.skip("else")) statement.otherwise = parse_body({"endif"});
    cursor_.expect("endif");
    return statement;
  }

  For parse_for() {
    For loop{.target = parse_target()};
    cursor_.expect("in");
    loop.items = expressions_.parse_or();
    if (cursor_.skip("if")) loop.condition = expressions_.parse_expression();
    if (cursor_.at("recursive")) fail("'recursive' loops are not supported");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    loop.body = parse_body({"endfor", "else"});
    is_in_loop_ = was_in_loop;
    if (cursor_.skip("else")) loop.otherwise = parse_body({"endfor"});
    cursor_.expect("endfor");
    return loop;
  }

  Target parse_target() {
    const bool has_parentheses = cursor_.skip("(");
    Target target{.names = {parse_bound_name()}};
    while (cursor_.skip(",")) {
      target.unpacks = true;
      target.names.push_back(parse_bound_name());
    }
    if (has_parentheses) cursor_.expect(")");
    return target;
  }

  Statement::Action parse_set() {
    Target target = parse_target();
    if (!target.unpacks && cursor_.skip(".")) target.attribute = cursor_.expect_name();
    if (cursor_.skip("=")) return Set{std::move(target), expressions_.parse_bare_tuple()};
    return parse_capture(std::move(target), body_text(), "endset");
  }

  static Expression body_text() {
    return {.kind = Expression::Kind::variable, .names = {Capture::body_variable}};
  }

  Capture parse_capture(std::optional<Target> target, Expression value, std::string_view closer) {
    while (cursor_.skip("|")) value = expressions_.parse_filter(std::move(value));
    return {std::move(target), std::move(value), parse_sealed_body(closer)};
  }

  Macro parse_macro() {
    Macro macro{.name = parse_bound_name()};
    cursor_.expect("(");
    while (!cursor_.skip(")")) {
      Macro::Parameter parameter{.name = parse_bound_name()};
      if (cursor_.skip("=")) parameter.fallback = expressions_.parse_expression();
      macro.parameters.push_back(std::move(parameter));
      if (!cursor_.at(")")) cursor_.expect(",");
    }
    macro.body = parse_sealed_body("endmacro");
    return macro;
  }

  Cursor cursor_;
  ExpressionParser expressions_{cursor_};
  std::set<std::string> bound_names_;
  int depth_ = 0;
  bool is_in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  return Parser(source).run();
}

}  // namespace baton::model::jinja
