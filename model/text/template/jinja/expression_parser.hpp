// Parses Jinja expressions, with Jinja's precedence. Refuses the filters, tests and methods that we lack.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "model/text/template/jinja/cursor.hpp"
#include "model/text/template/jinja/syntax.hpp"

namespace baton::model::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(Cursor& cursor) : cursor_(cursor) {}

  // From the loosest binding to the tightest.
  Expression parse_bare_tuple();  // `a, b`, or one expression.
  Expression parse_expression();
  Expression parse_or();  // Stops before an `if`.
  // After the |.
  Expression parse_filter(Expression subject);

  // The variables that were called, each with the line of its first call.
  const std::map<std::string, int>& called_names() const { return called_names_; }

 private:
  using Level = Expression (ExpressionParser::*)();

  Expression parse_and();
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_arithmetic(std::initializer_list<std::string_view> symbols, Level parse_operand);
  Expression parse_sum();
  Expression parse_concatenation();
  Expression parse_product();
  Expression parse_power();
  Expression parse_filtered();
  Expression parse_test(Expression subject);
  Expression parse_signed();
  Expression parse_postfix();
  Expression parse_dot(Expression object);
  Expression parse_subscript(Expression object);
  Expression parse_call(Expression function);
  void parse_arguments(Expression& call);
  Expression parse_primary();
  Expression parse_name();
  Expression parse_parentheses();
  Expression parse_collection(Expression::Kind kind, std::string_view closer);

  Cursor& cursor_;
  int depth_ = 0;
  std::map<std::string, int> called_names_;
};

}  // namespace baton::model::jinja
