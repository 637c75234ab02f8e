#include "model/text/template/jinja/operators.hpp"

#include <algorithm>
#include <cmath>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/printing.hpp"

namespace baton::model::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view symbol, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("'{}' cannot be applied to {} and {}", symbol, left.type_name(), right.type_name());
}

void check_overflow(bool overflowed) {
  if (overflowed) fail("an integer does not fit in 64 bits");
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) check_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

// Python rounds a quotient down, so a remainder has the divisor's sign.
template <typename Number>
bool was_rounded_up(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

std::int64_t calculate_integers(std::string_view symbol, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (symbol == "+") {
    check_overflow(__builtin_add_overflow(left, right, &result));
  } else if (symbol == "-") {
    check_overflow(__builtin_sub_overflow(left, right, &result));
  } else if (symbol == "*") {
    check_overflow(__builtin_mul_overflow(left, right, &result));
  } else if (symbol == "**") {
    result = power(left, right);
  } else if (right == -1) {  // Dividing the lowest integer by it would trap.
    result = symbol == "%" ? 0 : calculate_integers("-", 0, left);
  } else {
    const std::int64_t correction = was_rounded_up(left % right, right) ? 1 : 0;
    result = symbol == "%" ? left % right + correction * right : left / right - correction;
  }
  return result;
}

double calculate_reals(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  if (symbol == "**") return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (was_rounded_up(remainder, right)) remainder += right;
  return symbol == "%" ? remainder : std::round((left - remainder) / right);
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
  if ((symbol == "/" || symbol == "//" || symbol == "%") && !right.is_true()) fail("division by zero");
  const bool makes_fraction = symbol == "/" || (symbol == "**" && right.real() < 0);
  if (left.is_integral() && right.is_integral() && !makes_fraction) {
    return Value(calculate_integers(symbol, left.integer(), right.integer()));
  }
  return Value(calculate_reals(symbol, left.real(), right.real()));
}

template <typename Sequence>
Sequence repeated(const Sequence& sequence, std::int64_t times, void (*check_size)(std::size_t)) {
  Sequence result;
  for (; times > 0 && !sequence.empty(); --times) {
    check_size(result.size() + sequence.size());
    result.insert(result.end(), sequence.begin(), sequence.end());
  }
  return result;
}

Value repeat(const Value& sequence, std::int64_t times) {
  if (sequence.is(Type::string)) return Value(repeated(sequence.string(), times, check_text_bytes));
  return Value(repeated(sequence.items(), times, check_items), sequence.type());
}

Value concatenate(const Value& left, const Value& right) {
  if (left.is(Type::string)) return Value(left.string() + right.string());
  List items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return Value(std::move(items), left.type());
}

bool is_sequence(const Value& value) {
  return value.is(Type::string) || value.is(Type::list) || value.is(Type::tuple);
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Type::undefined)) return false;
  if (container.is(Type::dict)) return find_entry(container.entries(), item) != nullptr;
  if (container.is(Type::string)) return container.string().find(item.string()) != std::string::npos;
  if (!container.has_items()) refuse_operands("in", item, container);
  return std::find(container.items().begin(), container.items().end(), item) != container.items().end();
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return Value(to_text(left) + to_text(right));
  if (left.is_number() && right.is_number()) return calculate_numbers(symbol, left, right);
  if (symbol == "+" && is_sequence(left) && left.type() == right.type()) return concatenate(left, right);
  if (symbol == "*" && is_sequence(left) && right.is_integral()) return repeat(left, right.integer());
  if (symbol == "*" && is_sequence(right) && left.is_integral()) return repeat(right, left.integer());
  refuse_operands(symbol, left, right);
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  const bool is_strictly_so = symbol.starts_with('<') ? is_less(left, right) : is_less(right, left);
  return is_strictly_so || (symbol.ends_with('=') && left == right);
}

bool is_less(const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.real() < right.real();
  if (!is_sequence(left) || left.type() != right.type()) refuse_operands("<", left, right);
  if (left.is(Type::string)) return left.string() < right.string();  // UTF-8 sorts as its code points do.
  const List& lefts = left.items();
  const List& rights = right.items();
  const auto [left_item, right_item] =
      std::mismatch(lefts.begin(), lefts.end(), rights.begin(), rights.end());
  if (right_item == rights.end()) return false;
  return left_item == lefts.end() || is_less(*left_item, *right_item);
}

}  // namespace baton::model::jinja
