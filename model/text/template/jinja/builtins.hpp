// The Jinja filters, tests, methods and functions that a template can call.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

struct Builtin {
  std::string_view name;
  // `subject` is what is filtered or tested, or a method's object. Arguments arrive under their names.
  Value (*function)(const Value& subject, const Arguments& arguments);
  std::vector<std::string_view> parameters;
  bool is_variadic = false;  // Takes any further arguments as they were given.

  void check_keyword(std::string_view keyword) const;
  Value call(const Value& subject, Arguments arguments) const;
};

// Null for a name that we lack.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_method(Type type, std::string_view name);
bool is_method_name(std::string_view name);

// These refuse a name that we lack.
const Builtin& require_filter(std::string_view name);
const Builtin& require_test(std::string_view name);

// All but namespace(), which belongs to a rendering.
std::span<const Builtin> global_functions();

// What dict() and namespace() make of their arguments.
Dict collect_entries(const Arguments& arguments);

}  // namespace baton::model::jinja
