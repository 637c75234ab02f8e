#include "actors/cli/import/arithmetic.hpp"

#include <algorithm>

#include "actors/cli/import/syntax.hpp"

namespace baton::sglang {
namespace {

using Number = std::optional<std::int64_t>;

struct Operator {
  std::string_view sign;
  int precedence;
};

// An operator comes before any shorter operator that it starts with.
constexpr Operator operators[] = {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"<=", 4}, {">=", 4}, {"<", 4},
                                  {">", 4},  {"+", 5},  {"-", 5},  {"*", 6},  {"/", 6},  {"%", 6}};

Number operate(std::string_view sign, Number left, Number right) {
  if (!left || !right) return std::nullopt;
  std::int64_t result = 0;
  if (sign == "+") return __builtin_add_overflow(*left, *right, &result) ? Number() : result;
  if (sign == "-") return __builtin_sub_overflow(*left, *right, &result) ? Number() : result;
  if (sign == "*") return __builtin_mul_overflow(*left, *right, &result) ? Number() : result;
  if (sign == "/") return *right > 0 ? *left / *right : Number();
  if (sign == "%") return *right > 0 ? *left % *right : Number();
  if (sign == "||") return *left != 0 || *right != 0;
  if (sign == "&&") return *left != 0 && *right != 0;
  if (sign == "!=") return *left != *right;
  if (*left == *right) return sign.ends_with('=');
  return sign.starts_with(*left < *right ? '<' : '>');
}

class Calculator {
 public:
  Calculator(std::string_view expression, Variables& variables) : rest_(expression), variables_(variables) {}

  Number read_all() {
    Number value = read_choice();
    while (skip_sign(",")) value = read_choice();
    return rest_.empty() ? value : Number();
  }

 private:
  bool skip_sign(std::string_view sign) {
    take(rest_, rest_.find_first_not_of(" \t\n"));
    return skip(rest_, sign);
  }

  Number read_choice() {
    if (++reads_ > most_nesting) return std::nullopt;
    const Number condition = read_operations(1);
    if (!skip_sign("?")) return condition;
    const Number if_true = read_choice();
    const Number if_false = skip_sign(":") ? read_choice() : Number();
    if (!condition) return std::nullopt;
    return *condition != 0 ? if_true : if_false;
  }

  Number read_operations(int least_precedence) {
    Number value = read_operand();
    for (;;) {
      const Operator* next = std::ranges::find_if(operators, [&](const Operator& each) {
        return each.precedence >= least_precedence && skip_sign(each.sign);
      });
      if (next == std::end(operators)) return value;
      value = operate(next->sign, value, read_operations(next->precedence + 1));
    }
  }

  Number read_operand() {
    if (skip_sign("(")) {
      const Number value = read_choice();
      return skip_sign(")") ? value : Number();
    }
    if (skip_sign("++")) return change(take_name(), "+", 1);
    if (skip_sign("--")) return change(take_name(), "-", 1);
    if (skip_sign("-")) return ++reads_ > most_nesting ? Number() : operate("-", 0, read_operand());
    if (skip_sign("!")) return ++reads_ > most_nesting ? Number() : operate("==", 0, read_operand());
    const std::string name = take_name();
    if (!name.empty()) return read_variable(name);
    if (has_unknown(rest_.substr(0, 1))) {
      take(rest_, first_unknown(rest_).size());
      return std::nullopt;
    }
    return whole_number(take(rest_, rest_.find_first_not_of("0123456789")));
  }

  std::string take_name() { return std::string(take(rest_, leading_name(rest_).size())); }

  Number read_variable(const std::string& name) {
    const Number before = whole_number(variables_.value_of(name));
    for (const std::string sign : {"+", "-", "*", "/"}) {
      if (skip_sign(sign + "=")) return change(name, sign, read_choice());
      if (is_one_of(sign, {"+", "-"}) && skip_sign(sign + sign))
        return change(name, sign, 1) ? before : Number();
    }
    return !rest_.starts_with("==") && skip_sign("=") ? store(name, read_choice()) : before;
  }

  Number change(const std::string& name, std::string_view sign, Number by) {
    return store(name, operate(sign, whole_number(variables_.value_of(name)), by));
  }

  Number store(const std::string& name, Number value) {
    variables_.set(name, value ? std::to_string(*value) : unknown("$" + name));
    return value;
  }

  std::string_view rest_;
  Variables& variables_;
  int reads_ = 0;  // Bounds the recursion.
};

}  // namespace

std::optional<std::int64_t> calculate(std::string_view expression, Variables& variables) {
  return Calculator(expression, variables).read_all();
}

}  // namespace baton::sglang
