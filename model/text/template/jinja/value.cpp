#include "model/text/template/jinja/value.hpp"

#include <algorithm>
#include <array>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"

namespace baton::model::jinja {
namespace {

template <typename Object>
const Object& as(const std::shared_ptr<const void>& object) {
  return *static_cast<const Object*>(object.get());
}

bool have_same_entries(const Dict& left, const Dict& right) {
  return left.size() == right.size() && std::all_of(left.begin(), left.end(), [&](const auto& entry) {
           const Value* other = find_entry(right, entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

Value::Value() : type_(Type::none) {}

Value::Value(bool boolean) : type_(Type::boolean), scalar_(std::int64_t{boolean ? 1 : 0}) {}

Value::Value(std::int64_t integer) : type_(Type::integer), scalar_(integer) {}

Value::Value(double real) : type_(Type::real), scalar_(real) {}

Value::Value(std::string text) : type_(Type::string) {
  check_text_bytes(text.size());
  bytes_ += text.size();
  object_ = std::make_shared<std::string>(std::move(text));
}

Value::Value(List items, Type type) : type_(type) {
  check_items(items.size());
  for (const Value& item : items) account_for(item);
  object_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict entries) : type_(Type::dict) {
  for (const auto& [key, value] : entries) {
    account_for(key);
    account_for(value);
  }
  object_ = std::make_shared<Dict>(std::move(entries));
}

Value Value::undefined(std::string_view name) {
  Value value(name);
  value.type_ = Type::undefined;
  return value;
}

Value Value::of_attributes(Dict& attributes) {
  Value value;
  value.type_ = Type::attributes;
  value.scalar_ = &attributes;
  return value;
}

Value Value::of_function(Function function, const Value& captured) {
  Value value;
  value.type_ = Type::function;
  value.account_for(captured);
  value.object_ = std::make_shared<Function>(std::move(function));
  return value;
}

// Printing, comparing and destroying a value all recurse through its parts.
void Value::account_for(const Value& part) {
  depth_ = std::max(depth_, part.depth_ + 1);
  check_depth(depth_, max_nesting);
  bytes_ += part.bytes_;
  if (bytes_ > max_value_bytes) fail("a {} holds more than {} bytes", type_name(), max_value_bytes);
}

bool Value::is_true() const {
  if (is(Type::undefined) || is(Type::none)) return false;
  if (is_number()) return real() != 0;
  if (is(Type::string)) return !string().empty();
  if (is(Type::list) || is(Type::tuple)) return !items().empty();
  return !is(Type::dict) || !entries().empty();
}

std::string_view Value::type_name() const {
  constexpr std::array names{"undefined", "none",  "bool",      "int",  "float",     "string",
                             "list",      "tuple", "generator", "dict", "namespace", "function"};
  return names.at(static_cast<std::size_t>(type_));
}

void Value::require_defined() const {
  if (is(Type::undefined)) fail("'{}' is undefined", as<std::string>(object_));
}

void Value::require(bool is_right_type, std::string_view expected) const {
  if (is_right_type) return;
  require_defined();
  fail("expected {}, not {}", expected, type_name());
}

std::int64_t Value::integer() const {
  require(is_integral(), "an integer");
  return std::get<std::int64_t>(scalar_);
}

double Value::real() const {
  require(is_number(), "a number");
  return is(Type::real) ? std::get<double>(scalar_) : static_cast<double>(integer());
}

const std::string& Value::string() const {
  require(is(Type::string), "a string");
  return as<std::string>(object_);
}

const List& Value::items() const {
  require(has_items(), "a list");
  return as<List>(object_);
}

const Dict& Value::entries() const {
  require(is(Type::dict), "a dict");
  return as<Dict>(object_);
}

Dict& Value::attributes() const {
  require(is(Type::attributes), "a namespace");
  return *std::get<Dict*>(scalar_);
}

const Function& Value::function() const {
  require(is(Type::function), "a function");
  return as<Function>(object_);
}

bool Value::operator==(const Value& other) const {
  if (is_integral() && other.is_integral()) return integer() == other.integer();
  if (is_number() && other.is_number()) return real() == other.real();
  if (type_ != other.type_) return false;
  if (is(Type::undefined) || (object_ == other.object_ && scalar_ == other.scalar_)) return true;
  if (is(Type::string)) return string() == other.string();
  if (is(Type::list) || is(Type::tuple)) return items() == other.items();
  return is(Type::dict) && have_same_entries(entries(), other.entries());
}

const Value* Arguments::find(std::string_view name) const {
  return find_entry(named, name);
}

const Value& Arguments::required(std::string_view name) const {
  const Value* value = find(name);
  if (value == nullptr) fail("the argument '{}' is missing", name);
  return *value;
}

Value Arguments::get(std::string_view name, const Value& fallback) const {
  const Value* value = find(name);
  return value == nullptr ? fallback : *value;
}

const Value* find_entry(const Dict& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (entry.first == key) return &entry.second;
  }
  return nullptr;
}

const Value* find_entry(const Dict& entries, std::string_view key) {
  for (const auto& entry : entries) {
    if (entry.first.is(Type::string) && entry.first.string() == key) return &entry.second;
  }
  return nullptr;
}

void set_entry(Dict& entries, const Value& key, Value value) {
  for (auto& entry : entries) {
    if (entry.first != key) continue;
    entry.second = std::move(value);
    return;
  }
  entries.emplace_back(key, std::move(value));
}

}  // namespace baton::model::jinja
