// Jinja's filters, as in `value | trim`, with the tojson of transformers.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "model/text/template/jinja/access.hpp"
#include "model/text/template/jinja/builtins.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/operators.hpp"
#include "model/text/template/jinja/printing.hpp"
#include "model/text/template/jinja/strings.hpp"

namespace baton::model::jinja {
namespace {

template <std::string (*Convert)(std::string_view)>
Value converted(const Value& value, const Arguments& /*arguments*/) {
  return Value(Convert(to_text(value)));
}

Value as_string(const Value& value, const Arguments& /*arguments*/) {
  return Value(to_text(value));
}

Value trimmed(const Value& value, const Arguments& arguments) {
  return Value(strip(to_text(value), arguments.get("chars")));
}

Value replaced(const Value& value, const Arguments& arguments) {
  const Value count = arguments.get("count");
  return Value(replace(to_text(value), to_text(arguments.required("old")), to_text(arguments.required("new")),
                       count.is(Type::none) ? -1 : count.integer()));
}

Value titled(const Value& value, const Arguments& /*arguments*/) {
  const std::string text = to_text(value);
  std::string title;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(" \t\n\v\f\r-({[<", start), text.size() - 1) + 1;
    title += capitalize(std::string_view(text).substr(start, end - start));
    start = end;
  }
  return Value(std::move(title));
}

// A string, or a number of spaces.
std::string indentation(const Value& width) {
  return width.is(Type::string) ? width.string() : calculate("*", Value(" "), width).string();
}

Value indented(const Value& value, const Arguments& arguments) {
  const std::string prefix = indentation(arguments.get("width", Value::count(4)));
  const bool indents_first = arguments.get("first").is_true();
  const bool indents_blank = arguments.get("blank").is_true();
  const List lines = split_lines(value.string() + "\n");
  std::string text;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (index > 0) text += '\n';
    if (index == 0 ? indents_first : indents_blank || lines[index].is_true()) text += prefix;
    text += lines[index].string();
    check_text_bytes(text.size());
  }
  return Value(std::move(text));
}

Value as_json(const Value& value, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.get("ensure_ascii").is_true(),
                  .sort_keys = arguments.get("sort_keys").is_true()};
  if (const Value indent = arguments.get("indent"); !indent.is(Type::none)) {
    style.indent = indentation(indent);
    style.item_separator.pop_back();  // No space before a line break.
  }
  if (const Value separators = arguments.get("separators"); !separators.is(Type::none)) {
    style.item_separator = get_item(separators, Value::count(0)).string();
    style.key_separator = get_item(separators, Value::count(1)).string();
  }
  return Value(to_json_text(value, style));
}

template <typename Number>
std::optional<Number> parse_number(const Value& value) {
  if (!value.is(Type::string)) return std::nullopt;
  std::string_view text = strip(value.string());
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<double> to_real(const Value& value) {
  value.require_defined();
  return value.is_number() ? value.real() : parse_number<double>(value);
}

Value as_real(const Value& value, const Arguments& arguments) {
  const auto real = to_real(value);
  return real ? Value(*real) : arguments.get("default", Value(0.0));
}

Value as_integer(const Value& value, const Arguments& arguments) {
  if (value.is_integral()) return Value(value.integer());
  if (const auto integer = parse_number<std::int64_t>(value)) return Value(*integer);
  const auto real = to_real(value);
  if (!real || !std::isfinite(*real)) return arguments.get("default", Value::count(0));
  if (std::abs(*real) >= 0x1p63) fail("an integer does not fit in 64 bits");
  return Value(static_cast<std::int64_t>(*real));
}

Value absolute(const Value& value, const Arguments& /*arguments*/) {
  return calculate("*", value, Value(std::int64_t{value.real() < 0 ? -1 : 1}));
}

Value or_default(const Value& value, const Arguments& arguments) {
  const bool is_missing = arguments.get("boolean").is_true() ? !value.is_true() : value.is(Type::undefined);
  return is_missing ? arguments.get("default_value", Value("")) : value;
}

Value length(const Value& value, const Arguments& /*arguments*/) {
  return Value::count(length_of(value));
}

Value as_list(const Value& value, const Arguments& /*arguments*/) {
  return Value(iterate(value));
}

template <std::int64_t Index>
Value item_at(const Value& value, const Arguments& /*arguments*/) {
  return get_item(value.is(Type::string) ? value : Value(iterate(value)), Value(Index));
}

Value reversed(const Value& value, const Arguments& /*arguments*/) {
  const Value sequence = value.is(Type::string) ? value : Value(iterate(value), Type::generator);
  return get_slice(sequence, {}, {}, Value(std::int64_t{-1}));
}

Value items_of(const Value& value, const Arguments& /*arguments*/) {
  return Value(value.is(Type::undefined) ? List() : entry_pairs(value.entries()), Type::generator);
}

// `path` is None for the item itself, an index, or names and indices joined by dots.
Value follow(Value item, const Value& path) {
  if (path.is(Type::none)) return item;
  if (!path.is(Type::string)) return get_item(item, path);
  for (const Value& part : split(path.string(), Value("."), -1)) {
    const auto index = parse_number<std::int64_t>(part);
    item = get_item(item, index ? Value(*index) : part);
  }
  return item;
}

List attributes_of(const Value& value, const Arguments& arguments) {
  List items = iterate(value);
  for (Value& item : items) item = follow(item, arguments.get("attribute"));
  return items;
}

Value joined(const Value& value, const Arguments& arguments) {
  return Value(join(attributes_of(value, arguments), to_text(arguments.get("d", Value("")))));
}

Value sum(const Value& value, const Arguments& arguments) {
  Value total = arguments.get("start", Value::count(0));
  for (const Value& item : attributes_of(value, arguments)) total = calculate("+", total, item);
  return total;
}

// The arguments after the first, which names the filter or test that gets them.
Arguments forwarded(const Arguments& arguments) {
  return {.positional = {arguments.positional.begin() + 1, arguments.positional.end()}};
}

Value mapped(const Value& value, const Arguments& arguments) {
  List items = value.is_true() ? iterate(value) : List();
  for (Value& item : items) {
    if (arguments.positional.empty()) {
      item = follow(item, arguments.required("attribute"));
      if (item.is(Type::undefined)) item = arguments.get("default", item);
      continue;
    }
    const Builtin& filter = require_filter(arguments.positional.front().string());
    Arguments passed = forwarded(arguments);
    passed.named = arguments.named;
    item = filter.call(item, std::move(passed));
  }
  return Value(std::move(items), Type::generator);
}

bool passes(const Value& value, const Arguments& arguments) {
  if (arguments.positional.empty()) return value.is_true();
  return require_test(arguments.positional.front().string()).call(value, forwarded(arguments)).is_true();
}

template <bool KeepsPassing>
Value selected(const Value& value, const Arguments& arguments) {
  List items = value.is_true() ? iterate(value) : List();
  std::erase_if(items, [&](const Value& item) {
    return passes(follow(item, arguments.get("attribute")), arguments) != KeepsPassing;
  });
  return Value(std::move(items), Type::generator);
}

Value sort_key(const Value& item, const Value& path, const Arguments& arguments) {
  const Value key = follow(item, path);
  const bool folds_case = key.is(Type::string) && !arguments.get("case_sensitive").is_true();
  return folds_case ? Value(to_lower(key.string())) : key;
}

List sort_by(const List& items, const Value& path, const Arguments& arguments, bool descends) {
  List keys;
  std::vector<std::size_t> order;
  for (const Value& item : items) {
    order.push_back(keys.size());
    keys.push_back(sort_key(item, path, arguments));
  }
  std::stable_sort(order.begin(), order.end(), [&](std::size_t left, std::size_t right) {
    return descends ? is_less(keys[right], keys[left]) : is_less(keys[left], keys[right]);
  });
  List result;
  for (const std::size_t index : order) result.push_back(items[index]);
  return result;
}

Value sorted(const Value& value, const Arguments& arguments) {
  return Value(
      sort_by(iterate(value), arguments.get("attribute"), arguments, arguments.get("reverse").is_true()));
}

Value sorted_entries(const Value& value, const Arguments& arguments) {
  const Value path = Value::count(arguments.get("by") == Value("value") ? 1 : 0);
  return Value(sort_by(entry_pairs(value.entries()), path, arguments, arguments.get("reverse").is_true()));
}

template <bool IsHighest>
Value extreme(const Value& value, const Arguments& arguments) {
  const Value ranked(sort_by(iterate(value), arguments.get("attribute"), arguments, IsHighest));
  return get_item(ranked, Value::count(0));
}

Value without_repeats(const Value& value, const Arguments& arguments) {
  List seen;
  List items;
  for (const Value& item : iterate(value)) {
    Value key = sort_key(item, arguments.get("attribute"), arguments);
    if (std::find(seen.begin(), seen.end(), key) != seen.end()) continue;
    seen.push_back(std::move(key));
    items.push_back(item);
  }
  return Value(std::move(items), Type::generator);
}

}  // namespace

const Builtin& require_filter(std::string_view name) {
  static const std::vector<Builtin> filters{
      {"abs", absolute},
      {"capitalize", converted<capitalize>},
      {"count", length},
      {"d", or_default, {"default_value", "boolean"}},
      {"default", or_default, {"default_value", "boolean"}},
      {"dictsort", sorted_entries, {"case_sensitive", "by", "reverse"}},
      {"first", item_at<0>},
      {"float", as_real, {"default"}},
      {"indent", indented, {"width", "first", "blank"}},
      {"int", as_integer, {"default"}},
      {"items", items_of},
      {"join", joined, {"d", "attribute"}},
      {"last", item_at<-1>},
      {"length", length},
      {"list", as_list},
      {"lower", converted<to_lower>},
      {"map", mapped, {}, true},
      {"max", extreme<true>, {"case_sensitive", "attribute"}},
      {"min", extreme<false>, {"case_sensitive", "attribute"}},
      {"reject", selected<false>, {}, true},
      {"rejectattr", selected<false>, {"attribute"}, true},
      {"replace", replaced, {"old", "new", "count"}},
      {"reverse", reversed},
      {"safe", as_string},  // Nothing is ever escaped, not even a string that is added to a safe one.
      {"select", selected<true>, {}, true},
      {"selectattr", selected<true>, {"attribute"}, true},
      {"sort", sorted, {"reverse", "case_sensitive", "attribute"}},
      {"string", as_string},
      {"sum", sum, {"attribute", "start"}},
      {"title", titled},
      {"tojson", as_json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
      {"trim", trimmed, {"chars"}},
      {"unique", without_repeats, {"case_sensitive", "attribute"}},
      {"upper", converted<to_upper>},
  };
  const Builtin* filter = find_builtin(filters, name);
  if (filter == nullptr) fail("the filter '{}' is not supported", name);
  return *filter;
}

}  // namespace baton::model::jinja
