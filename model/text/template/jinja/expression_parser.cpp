#include "model/text/template/jinja/expression_parser.hpp"

#include <algorithm>
#include <charconv>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"

namespace baton::model::jinja {
namespace {

using Kind = Expression::Kind;

// Each level of brackets takes a dozen calls of the parser.
constexpr int max_bracket_depth = max_nesting / 4;

void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height, max_nesting);
  parent.operands.push_back(std::move(operand));
}

Expression make(Kind kind, Expression first) {
  Expression node{.kind = kind};
  add_operand(node, std::move(first));
  return node;
}

Expression make(Kind kind, Expression first, Expression second) {
  Expression node = make(kind, std::move(first));
  add_operand(node, std::move(second));
  return node;
}

Expression make_arithmetic(std::string symbol, Expression left, Expression right) {
  if (symbol == "%" && left.constant.is(Type::string)) fail("formatting a string with '%' is not supported");
  Expression node = make(Kind::arithmetic, std::move(left), std::move(right));
  node.names.push_back(std::move(symbol));
  return node;
}

Expression constant(Value value) {
  return {.constant = std::move(value)};
}

template <typename Number>
Value read_number(const std::string& text) {
  Number number{};
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    fail("the number {} is out of range", text);
  }
  return Value(number);
}

bool at_any(const Cursor& cursor, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return cursor.at(word); });
}

// map takes the name of a filter, and the select family that of a test.
void check_named_builtin(const Expression& filter) {
  const std::string_view name = filter.builtin->name;
  const std::size_t index = 1 + filter.builtin->parameters.size();
  if (!filter.builtin->is_variadic || index + filter.names.size() >= filter.operands.size()) return;
  const Value& argument = filter.operands[index].constant;
  if (argument.is(Type::string)) (name == "map" ? require_filter : require_test)(argument.string());
}

}  // namespace

Expression ExpressionParser::parse_bare_tuple() {
  Expression first = parse_expression();
  if (!cursor_.at(",")) return first;
  Expression tuple = make(Kind::tuple, std::move(first));
  while (cursor_.skip(",") && !at_any(cursor_, {")", "}}", "%}"})) add_operand(tuple, parse_expression());
  return tuple;
}

Expression ExpressionParser::parse_expression() {
  const Descent descent(depth_, max_bracket_depth);
  Expression value = parse_or();
  while (cursor_.skip("if")) {
    value = make(Kind::conditional, std::move(value), parse_or());
    add_operand(value, cursor_.skip("else") ? parse_expression() : constant(Value::undefined("else")));
  }
  return value;
}

Expression ExpressionParser::parse_or() {
  Expression left = parse_and();
  while (cursor_.skip("or")) left = make(Kind::logical_or, std::move(left), parse_and());
  return left;
}

Expression ExpressionParser::parse_and() {
  Expression left = parse_not();
  while (cursor_.skip("and")) left = make(Kind::logical_and, std::move(left), parse_not());
  return left;
}

Expression ExpressionParser::parse_not() {
  if (!cursor_.skip("not")) return parse_comparison();
  const Descent descent(depth_, max_bracket_depth);
  return make(Kind::logical_not, parse_not());
}

Expression ExpressionParser::parse_comparison() {
  const auto at_operator = [&] {
    return at_any(cursor_, {"==", "!=", "<", "<=", ">", ">=", "in"}) ||
           (cursor_.at("not") && cursor_.at("in", 1));
  };
  Expression first = parse_sum();
  if (!at_operator()) return first;
  Expression chain = make(Kind::comparison, std::move(first));
  while (at_operator()) {
    const std::string negation = cursor_.skip("not") ? "not " : "";
    chain.names.push_back(negation + cursor_.take().text);
    add_operand(chain, parse_sum());
  }
  return chain;
}

Expression ExpressionParser::parse_arithmetic(std::initializer_list<std::string_view> symbols,
                                              Level parse_operand) {
  Expression left = (this->*parse_operand)();
  while (at_any(cursor_, symbols)) {
    const std::string& symbol = cursor_.take().text;
    left = make_arithmetic(symbol, std::move(left), (this->*parse_operand)());
  }
  return left;
}

Expression ExpressionParser::parse_sum() {
  return parse_arithmetic({"+", "-"}, &ExpressionParser::parse_concatenation);
}

Expression ExpressionParser::parse_concatenation() {
  return parse_arithmetic({"~"}, &ExpressionParser::parse_product);
}

Expression ExpressionParser::parse_product() {
  return parse_arithmetic({"*", "/", "//", "%"}, &ExpressionParser::parse_power);
}

Expression ExpressionParser::parse_power() {
  return parse_arithmetic({"**"}, &ExpressionParser::parse_filtered);
}

Expression ExpressionParser::parse_filtered() {
  Expression value = parse_signed();
  while (at_any(cursor_, {"|", "is"})) {
    const bool is_filter = cursor_.take().text == "|";
    value = is_filter ? parse_filter(std::move(value)) : parse_test(std::move(value));
  }
  return value;
}

Expression ExpressionParser::parse_filter(Expression subject) {
  Expression filter = make(Kind::builtin, std::move(subject));
  filter.builtin = &require_filter(cursor_.expect_name());
  if (cursor_.skip("(")) parse_arguments(filter);
  for (const std::string& keyword : filter.names) filter.builtin->check_keyword(keyword);
  check_named_builtin(filter);
  return filter;
}

Expression ExpressionParser::parse_test(Expression subject) {
  const bool is_negated = cursor_.skip("not");
  Expression test = make(Kind::builtin, std::move(subject));
  test.builtin = &require_test(cursor_.expect_name());
  if (cursor_.skip("(")) {
    parse_arguments(test);
  } else if (!test.builtin->parameters.empty()) {
    add_operand(test, parse_postfix());
  }
  if (is_negated) return make(Kind::logical_not, std::move(test));
  return test;
}

Expression ExpressionParser::parse_signed() {
  if (!at_any(cursor_, {"-", "+"})) return parse_postfix();
  const Descent descent(depth_, max_bracket_depth);
  const std::string& sign = cursor_.take().text;
  return make_arithmetic(sign, constant(Value::count(0)), parse_signed());
}

Expression ExpressionParser::parse_postfix() {
  Expression value = parse_primary();
  while (true) {
    if (cursor_.skip(".")) {
      value = parse_dot(std::move(value));
    } else if (cursor_.skip("[")) {
      value = parse_subscript(std::move(value));
    } else if (cursor_.skip("(")) {
      value = parse_call(std::move(value));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::parse_dot(Expression object) {
  if (cursor_.at(Lexeme::Kind::number)) return make(Kind::subscript, std::move(object), parse_primary());
  Expression attribute = make(Kind::attribute, std::move(object));
  attribute.names.push_back(cursor_.expect_name());
  return attribute;
}

Expression ExpressionParser::parse_subscript(Expression object) {
  const auto parse_bound = [&] { return at_any(cursor_, {":", "]"}) ? constant({}) : parse_expression(); };
  if (cursor_.at("]")) cursor_.fail_expecting("a subscript");
  Expression node = make(Kind::subscript, std::move(object), parse_bound());
  if (cursor_.skip(":")) {
    node.kind = Kind::slice;
    add_operand(node, parse_bound());
    add_operand(node, cursor_.skip(":") ? parse_bound() : constant({}));
  }
  cursor_.expect("]");
  return node;
}

Expression ExpressionParser::parse_call(Expression function) {
  if (function.kind == Kind::variable) called_names_.emplace(function.names.front(), cursor_.line());
  if (function.kind == Kind::attribute && !is_method_name(function.names.front())) {
    fail("the method '{}' is not supported", function.names.front());
  }
  Expression call = make(Kind::call, std::move(function));
  parse_arguments(call);
  return call;
}

void ExpressionParser::parse_arguments(Expression& call) {
  while (!cursor_.skip(")")) {
    if (at_any(cursor_, {"*", "**"}))
      fail("unpacking arguments with '{}' is not supported", cursor_.peek().text);
    if (cursor_.at("=", 1) || !call.names.empty()) {
      call.names.push_back(cursor_.expect_name());
      cursor_.expect("=");
    }
    add_operand(call, parse_expression());
    if (!cursor_.at(")")) cursor_.expect(",");
  }
}

Expression ExpressionParser::parse_primary() {
  if (cursor_.at(Lexeme::Kind::name)) return parse_name();
  if (cursor_.at(Lexeme::Kind::string)) {
    std::string text;
    while (cursor_.at(Lexeme::Kind::string)) text += cursor_.take().text;
    return constant(Value(std::move(text)));
  }
  if (cursor_.at(Lexeme::Kind::number)) {
    const std::string& text = cursor_.take().text;
    const bool is_real = text.find_first_of(".eE") != std::string::npos;
    return constant(is_real ? read_number<double>(text) : read_number<std::int64_t>(text));
  }
  if (cursor_.skip("(")) return parse_parentheses();
  if (cursor_.skip("[")) return parse_collection(Kind::list, "]");
  if (cursor_.skip("{")) return parse_collection(Kind::dict, "}");
  cursor_.fail_expecting("an expression");
}

Expression ExpressionParser::parse_name() {
  const std::string& name = cursor_.take().text;
  if (name == "true" || name == "True") return constant(Value(true));
  if (name == "false" || name == "False") return constant(Value(false));
  if (name == "none" || name == "None") return constant({});
  if (name == "varargs") fail("'varargs' is not supported");
  return {.kind = Kind::variable, .names = {name}};
}

Expression ExpressionParser::parse_parentheses() {
  Expression inner = cursor_.at(")") ? Expression{.kind = Kind::tuple} : parse_bare_tuple();
  cursor_.expect(")");
  return inner;
}

Expression ExpressionParser::parse_collection(Kind kind, std::string_view closer) {
  Expression collection{.kind = kind};
  while (!cursor_.skip(closer)) {
    add_operand(collection, parse_expression());
    if (kind == Kind::dict) {
      cursor_.expect(":");
      add_operand(collection, parse_expression());
    }
    if (!cursor_.at(closer)) cursor_.expect(",");
  }
  return collection;
}

}  // namespace baton::model::jinja
