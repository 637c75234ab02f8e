// Jinja's tests, as in `value is defined`.
#include "model/text/template/jinja/access.hpp"
#include "model/text/template/jinja/builtins.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/operators.hpp"

namespace baton::model::jinja {
namespace {

template <Type Expected>
Value has_type(const Value& value, const Arguments& /*arguments*/) {
  return Value(value.is(Expected));
}

template <bool Expected>
Value is_boolean(const Value& value, const Arguments& /*arguments*/) {
  return Value(value.is(Type::boolean) && value.is_true() == Expected);
}

template <std::int64_t Remainder>
Value has_parity(const Value& value, const Arguments& /*arguments*/) {
  return Value(calculate("%", value, Value::count(2)) == Value(Remainder));
}

template <char... Symbol>
Value compares(const Value& value, const Arguments& arguments) {
  return Value(compare(std::string{Symbol...}, value, arguments.required("other")));
}

Value is_defined(const Value& value, const Arguments& /*arguments*/) {
  return Value(!value.is(Type::undefined));
}

Value is_number(const Value& value, const Arguments& /*arguments*/) {
  return Value(value.is_number());
}

Value can_iterate(const Value& value, const Arguments& /*arguments*/) {
  return Value(is_iterable(value));
}

// Jinja asks only for a length and subscripts, which dicts and undefined values also have.
Value is_sequence(const Value& value, const Arguments& /*arguments*/) {
  return Value(is_iterable(value) && !value.is(Type::generator));
}

Value is_divisible(const Value& value, const Arguments& arguments) {
  return Value(!calculate("%", value, arguments.required("num")).is_true());
}

// Templates use it for true, false and none, where identity is equality within a type.
Value is_same(const Value& value, const Arguments& arguments) {
  const Value& other = arguments.required("other");
  return Value(value.type() == other.type() && value == other);
}

}  // namespace

const Builtin& require_test(std::string_view name) {
  static const std::vector<Builtin> tests{
      {"boolean", has_type<Type::boolean>},
      {"callable", has_type<Type::function>},
      {"defined", is_defined},
      {"divisibleby", is_divisible, {"num"}},
      {"even", has_parity<0>},
      {"false", is_boolean<false>},
      {"float", has_type<Type::real>},
      {"in", compares<'i', 'n'>, {"other"}},
      {"integer", has_type<Type::integer>},
      {"iterable", can_iterate},
      {"mapping", has_type<Type::dict>},
      {"none", has_type<Type::none>},
      {"number", is_number},
      {"odd", has_parity<1>},
      {"sameas", is_same, {"other"}},
      {"sequence", is_sequence},
      {"string", has_type<Type::string>},
      {"true", is_boolean<true>},
      {"undefined", has_type<Type::undefined>},
      {"==", compares<'=', '='>, {"other"}},
      {"eq", compares<'=', '='>, {"other"}},
      {"equalto", compares<'=', '='>, {"other"}},
      {"!=", compares<'!', '='>, {"other"}},
      {"ne", compares<'!', '='>, {"other"}},
      {"<", compares<'<'>, {"other"}},
      {"lt", compares<'<'>, {"other"}},
      {"lessthan", compares<'<'>, {"other"}},
      {"<=", compares<'<', '='>, {"other"}},
      {"le", compares<'<', '='>, {"other"}},
      {">", compares<'>'>, {"other"}},
      {"gt", compares<'>'>, {"other"}},
      {"greaterthan", compares<'>'>, {"other"}},
      {">=", compares<'>', '='>, {"other"}},
      {"ge", compares<'>', '='>, {"other"}},
  };
  const Builtin* test = find_builtin(tests, name);
  if (test == nullptr) fail("the test '{}' is not supported", name);
  return *test;
}

}  // namespace baton::model::jinja
