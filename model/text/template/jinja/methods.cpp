// The methods of Python's strings, dicts and lists that templates call.
#include <algorithm>

#include "model/text/template/jinja/access.hpp"
#include "model/text/template/jinja/builtins.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/strings.hpp"

namespace baton::model::jinja {
namespace {

std::int64_t limit_of(const Arguments& arguments, std::string_view name) {
  return arguments.get(name, Value(std::int64_t{-1})).integer();
}

template <std::string (*Convert)(std::string_view)>
Value converted_text(const Value& text, const Arguments& /*arguments*/) {
  return Value(Convert(text.string()));
}

template <std::string_view (*Strip)(std::string_view, const Value&)>
Value stripped(const Value& text, const Arguments& arguments) {
  return Value(Strip(text.string(), arguments.get("chars")));
}

template <List (*Split)(std::string_view, const Value&, std::int64_t)>
Value parts(const Value& text, const Arguments& arguments) {
  return Value(Split(text.string(), arguments.get("sep"), limit_of(arguments, "maxsplit")));
}

Value lines(const Value& text, const Arguments& /*arguments*/) {
  return Value(split_lines(text.string()));
}

// One string, or a tuple of them.
List alternatives(const Value& affix) {
  return affix.is(Type::tuple) ? affix.items() : List{affix};
}

Value starts_with(const Value& text, const Arguments& arguments) {
  const List prefixes = alternatives(arguments.required("prefix"));
  return Value(std::any_of(prefixes.begin(), prefixes.end(),
                           [&](const Value& prefix) { return text.string().starts_with(prefix.string()); }));
}

Value ends_with(const Value& text, const Arguments& arguments) {
  const List suffixes = alternatives(arguments.required("suffix"));
  return Value(std::any_of(suffixes.begin(), suffixes.end(),
                           [&](const Value& suffix) { return text.string().ends_with(suffix.string()); }));
}

Value replace_method(const Value& text, const Arguments& arguments) {
  return Value(replace(text.string(), arguments.required("old").string(), arguments.required("new").string(),
                       limit_of(arguments, "count")));
}

Value join_method(const Value& separator, const Arguments& arguments) {
  const List items = iterate(arguments.required("iterable"));
  for (const Value& item : items) {
    if (!item.is(Type::string)) fail("join() takes strings, not {}", item.type_name());
  }
  return Value(join(items, separator.string()));
}

Value position_of(const Value& text, std::size_t offset) {
  if (offset == std::string::npos) return Value(std::int64_t{-1});
  return Value::count(length_of(Value(text.string().substr(0, offset))));
}

Value find_first(const Value& text, const Arguments& arguments) {
  return position_of(text, text.string().find(arguments.required("sub").string()));
}

Value find_last(const Value& text, const Arguments& arguments) {
  return position_of(text, text.string().rfind(arguments.required("sub").string()));
}

Value count_in_string(const Value& text, const Arguments& arguments) {
  const Value& part = arguments.required("sub");
  if (part.string().empty()) return Value::count(length_of(text) + 1);
  return Value::count(split(text.string(), part, -1).size() - 1);
}

Value get_entry(const Value& dict, const Arguments& arguments) {
  const Value* value = find_entry(dict.entries(), arguments.required("key"));
  return value != nullptr ? *value : arguments.get("default");
}

Value items_method(const Value& dict, const Arguments& /*arguments*/) {
  return Value(entry_pairs(dict.entries()));
}

Value keys_of(const Value& dict, const Arguments& /*arguments*/) {
  return Value(iterate(dict));
}

Value values_of(const Value& dict, const Arguments& /*arguments*/) {
  List values;
  for (const auto& entry : dict.entries()) values.push_back(entry.second);
  return Value(std::move(values));
}

Value count_in_list(const Value& list, const Arguments& arguments) {
  return Value(
      std::int64_t{std::count(list.items().begin(), list.items().end(), arguments.required("value"))});
}

Value index_in_list(const Value& list, const Arguments& arguments) {
  const auto found = std::find(list.items().begin(), list.items().end(), arguments.required("value"));
  if (found == list.items().end()) fail("index() did not find the value in the list");
  return Value(std::int64_t{found - list.items().begin()});
}

}  // namespace

const Builtin* find_method(Type type, std::string_view name) {
  static const std::vector<Builtin> string_methods{
      {"capitalize", converted_text<capitalize>},
      {"count", count_in_string, {"sub"}},
      {"endswith", ends_with, {"suffix"}},
      {"find", find_first, {"sub"}},
      {"join", join_method, {"iterable"}},
      {"lower", converted_text<to_lower>},
      {"lstrip", stripped<strip_start>, {"chars"}},
      {"replace", replace_method, {"old", "new", "count"}},
      {"rfind", find_last, {"sub"}},
      {"rsplit", parts<split_from_end>, {"sep", "maxsplit"}},
      {"rstrip", stripped<strip_end>, {"chars"}},
      {"split", parts<split>, {"sep", "maxsplit"}},
      {"splitlines", lines},
      {"startswith", starts_with, {"prefix"}},
      {"strip", stripped<strip>, {"chars"}},
      {"upper", converted_text<to_upper>},
  };
  static const std::vector<Builtin> dict_methods{
      {"get", get_entry, {"key", "default"}},
      {"items", items_method},
      {"keys", keys_of},
      {"values", values_of},
  };
  static const std::vector<Builtin> list_methods{
      {"count", count_in_list, {"value"}},
      {"index", index_in_list, {"value"}},
  };
  if (type == Type::string) return find_builtin(string_methods, name);
  if (type == Type::dict) return find_builtin(dict_methods, name);
  if (type == Type::list || type == Type::tuple) return find_builtin(list_methods, name);
  return nullptr;
}

bool is_method_name(std::string_view name) {
  return find_method(Type::string, name) != nullptr || find_method(Type::dict, name) != nullptr ||
         find_method(Type::list, name) != nullptr;
}

}  // namespace baton::model::jinja
