// The values of a Jinja template, which behave as Python's do. All but namespaces are immutable and cheap to
// copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace baton::model::jinja {

class Value;
struct Arguments;

using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // In order of insertion, each key once.
using Function = std::function<Value(Arguments)>;

enum class Type : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  generator,  // What select and map return. Unlike a list, it is true even when empty.
  dict,
  attributes,  // What namespace() returns.
  function,
};

class Value {
 public:
  Value();  // None.
  explicit Value(bool boolean);
  explicit Value(std::int64_t integer);
  explicit Value(double real);
  explicit Value(std::string text);  // Valid UTF-8.
  explicit Value(std::string_view text) : Value(std::string(text)) {}
  explicit Value(const char* text) : Value(std::string(text)) {}
  explicit Value(List items, Type type = Type::list);
  explicit Value(Dict entries);

  // `name` goes into the error that a use of this value raises.
  static Value undefined(std::string_view name);
  static Value count(std::size_t number) { return Value(static_cast<std::int64_t>(number)); }
  // The rendering owns the attributes, so a namespace that holds itself leaks nothing.
  static Value of_attributes(Dict& attributes);
  // `captured` is the value that the function holds, if any.
  static Value of_function(Function function, const Value& captured = {});

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_integral() const { return is(Type::boolean) || is(Type::integer); }
  bool is_number() const { return is_integral() || is(Type::real); }
  bool has_items() const { return is(Type::list) || is(Type::tuple) || is(Type::generator); }
  bool is_true() const;
  std::string_view type_name() const;
  void require_defined() const;

  // These throw TemplateError for a value of another type.
  std::int64_t integer() const;
  double real() const;  // Of any number.
  const std::string& string() const;
  const List& items() const;
  const Dict& entries() const;
  Dict& attributes() const;
  const Function& function() const;

  bool operator==(const Value& other) const;

 private:
  void require(bool is_right_type, std::string_view expected) const;
  void account_for(const Value& part);

  Type type_;
  int depth_ = 0;
  std::size_t bytes_ = sizeof(Value);
  std::variant<std::int64_t, double, Dict*> scalar_;
  std::shared_ptr<const void> object_;  // The string, List, Dict or Function that the type implies.
};

struct Arguments {
  List positional;
  Dict named;

  const Value* find(std::string_view name) const;
  const Value& required(std::string_view name) const;
  Value get(std::string_view name, const Value& fallback = {}) const;
};

// Null if the key is absent.
const Value* find_entry(const Dict& entries, const Value& key);
const Value* find_entry(const Dict& entries, std::string_view key);
void set_entry(Dict& entries, const Value& key, Value value);

}  // namespace baton::model::jinja
