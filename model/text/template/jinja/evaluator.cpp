#include "model/text/template/jinja/evaluator.hpp"

#include "model/text/template/jinja/access.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/operators.hpp"

namespace baton::model::jinja {
namespace {

using Kind = Expression::Kind;

// Work on a long string takes time in proportion to its length, and so does building a list.
std::size_t steps_for(const Expression& expression, const Value& result) {
  constexpr std::size_t bytes_per_step = 256;
  constexpr std::size_t items_per_step = 4;
  if (result.is(Type::string)) return 1 + result.string().size() / bytes_per_step;
  const Kind kind = expression.kind;
  const bool is_lookup = kind == Kind::variable || kind == Kind::attribute || kind == Kind::subscript;
  return result.has_items() && !is_lookup ? 1 + result.items().size() / items_per_step : 1;
}

}  // namespace

Value Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent.get()) {
    if (const Value* value = find_entry(scope->variables, name)) return *value;
  }
  return Value::undefined(name);
}

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const Descent descent = descend();
  Value result = compute(expression, scope);
  spend(steps_for(expression, result));
  return result;
}

void Evaluator::spend(std::size_t steps) {
  steps_ += steps;
  if (steps_ > max_steps) fail("rendering takes more than {} steps", max_steps);
}

Value Evaluator::compute(const Expression& expression, const Scope& scope) {
  const auto operand = [&](std::size_t index) { return evaluate(expression.operands[index], scope); };
  switch (expression.kind) {
    case Kind::constant:
      return expression.constant;
    case Kind::variable:
      return scope.find(expression.names.front());
    case Kind::list:
      return Value(evaluate_all(expression, scope));
    case Kind::tuple:
      return Value(evaluate_all(expression, scope), Type::tuple);
    case Kind::dict:
      return evaluate_dict(expression, scope);
    case Kind::attribute:
      return get_attribute(operand(0), expression.names.front());
    case Kind::call:
    case Kind::builtin:
      return evaluate_call(expression, scope);
    case Kind::comparison:
      return Value(evaluate_comparison(expression, scope));
    case Kind::logical_not:
      return Value(!operand(0).is_true());
    case Kind::logical_and:
    case Kind::logical_or: {
      const Value left = operand(0);
      return left.is_true() == (expression.kind == Kind::logical_or) ? left : operand(1);
    }
    case Kind::conditional:
      return operand(operand(1).is_true() ? 0 : 2);
    case Kind::subscript:
    case Kind::slice:
    case Kind::arithmetic:
      break;
  }
  return evaluate_strict(expression, scope);
}

List Evaluator::evaluate_all(const Expression& expression, const Scope& scope) {
  List values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  return values;
}

Value Evaluator::evaluate_dict(const Expression& dict, const Scope& scope) {
  const List parts = evaluate_all(dict, scope);
  Dict entries;
  for (std::size_t index = 0; index < parts.size(); index += 2)
    set_entry(entries, parts[index], parts[index + 1]);
  return Value(std::move(entries));
}

// The operators that need all their operands, which are evaluated from the left.
Value Evaluator::evaluate_strict(const Expression& expression, const Scope& scope) {
  const List operands = evaluate_all(expression, scope);
  if (expression.kind == Kind::subscript) return get_item(operands[0], operands[1]);
  if (expression.kind == Kind::slice) return get_slice(operands[0], operands[1], operands[2], operands[3]);
  return calculate(expression.names.front(), operands[0], operands[1]);
}

Value Evaluator::evaluate_call(const Expression& call, const Scope& scope) {
  const List operands = evaluate_all(call, scope);
  auto keyword_value = operands.end() - std::ssize(call.names);
  Arguments arguments{.positional = {operands.begin() + 1, keyword_value}};
  for (const std::string& keyword : call.names)
    arguments.named.emplace_back(Value(keyword), *keyword_value++);
  if (call.builtin != nullptr) return call.builtin->call(operands.front(), std::move(arguments));
  return operands.front().function()(std::move(arguments));
}

bool Evaluator::evaluate_comparison(const Expression& chain, const Scope& scope) {
  Value left = evaluate(chain.operands.front(), scope);
  for (std::size_t index = 0; index < chain.names.size(); ++index) {
    Value right = evaluate(chain.operands[index + 1], scope);
    if (!compare(chain.names[index], left, right)) return false;
    left = std::move(right);
  }
  return true;
}

}  // namespace baton::model::jinja
