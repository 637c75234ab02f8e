#include "model/text/template/jinja/access.hpp"

#include <algorithm>
#include <optional>

#include "model/text/template/jinja/builtins.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/printing.hpp"
#include "model/text/utf8.hpp"

namespace baton::model::jinja {
namespace {

struct Slice {
  std::int64_t first;
  std::int64_t step;
  std::int64_t count;

  std::size_t index(std::int64_t nth) const { return static_cast<std::size_t>(first + nth * step); }
};

Slice resolve_slice(std::int64_t length, const Value& start, const Value& stop, const Value& stride) {
  // Any longer step takes the same single item, and this one cannot overflow.
  const std::int64_t step = stride.is(Type::none) ? 1 : std::clamp(stride.integer(), -length - 1, length + 1);
  if (step == 0) fail("a slice's step cannot be zero");
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto resolve = [&](const Value& bound, std::int64_t fallback) {
    if (bound.is(Type::none)) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t first = resolve(start, step > 0 ? lowest : highest);
  const std::int64_t end = resolve(stop, step > 0 ? highest : lowest);
  const std::int64_t count = (end - first + step - (step > 0 ? 1 : -1)) / step;
  return {.first = first, .step = step, .count = count};
}

Value slice_string(std::string_view text, const Slice& slice) {
  std::vector<std::uint32_t> offsets;
  for_each_character(text, [&](std::string_view character) {
    offsets.push_back(static_cast<std::uint32_t>(character.data() - text.data()));
  });
  std::string part;
  for (std::int64_t nth = 0; nth < slice.count; ++nth) {
    part += first_character(text.substr(offsets[slice.index(nth)]));
  }
  return Value(std::move(part));
}

std::optional<Value> at_index(const Value& sequence, std::int64_t index) {
  const auto length = static_cast<std::int64_t>(length_of(sequence));
  if (index < 0) index += length;
  if (index < 0 || index >= length) return std::nullopt;
  if (sequence.has_items()) return sequence.items()[static_cast<std::size_t>(index)];
  return slice_string(sequence.string(), {.first = index, .step = 1, .count = 1});
}

}  // namespace

Value get_attribute(const Value& value, std::string_view name) {
  value.require_defined();
  if (const Builtin* method = find_method(value.type(), name)) {
    const auto bound = [method, value](Arguments arguments) {
      return method->call(value, std::move(arguments));
    };
    return Value::of_function(bound, value);
  }
  const Value* found = nullptr;
  if (value.is(Type::dict)) found = find_entry(value.entries(), name);
  if (value.is(Type::attributes)) found = find_entry(value.attributes(), name);
  return found != nullptr ? *found : Value::undefined(name);
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (value.is(Type::dict)) {
    if (const Value* found = find_entry(value.entries(), key)) return *found;
  } else if (key.is_integral() && (value.has_items() || value.is(Type::string))) {
    if (auto item = at_index(value, key.integer())) return std::move(*item);
  }
  if (key.is(Type::string)) return get_attribute(value, key.string());
  return Value::undefined(fmt::format("{}[{}]", value.type_name(), to_text(key)));
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const Slice slice = resolve_slice(static_cast<std::int64_t>(length_of(value)), start, stop, step);
  if (value.is(Type::string)) return slice_string(value.string(), slice);
  const List& items = value.items();
  List part;
  for (std::int64_t nth = 0; nth < slice.count; ++nth) part.push_back(items[slice.index(nth)]);
  return Value(std::move(part), value.type());
}

bool is_iterable(const Value& value) {
  return value.has_items() || value.is(Type::dict) || value.is(Type::string) || value.is(Type::undefined);
}

List iterate(const Value& value) {
  if (!is_iterable(value)) fail("cannot iterate over {}", value.type_name());
  if (value.has_items()) return value.items();
  check_items(length_of(value));
  List items;
  if (value.is(Type::dict)) {
    for (const auto& entry : value.entries()) items.push_back(entry.first);
  } else if (value.is(Type::string)) {
    for_each_character(value.string(), [&](std::string_view character) { items.emplace_back(character); });
  }
  return items;
}

std::size_t length_of(const Value& value) {
  if (!is_iterable(value)) fail("{} has no length", value.type_name());
  if (value.has_items()) return value.items().size();
  if (value.is(Type::dict)) return value.entries().size();
  std::size_t length = 0;
  if (value.is(Type::string)) for_each_character(value.string(), [&](std::string_view) { ++length; });
  return length;
}

List entry_pairs(const Dict& entries) {
  List pairs;
  for (const auto& [key, value] : entries) pairs.emplace_back(List{key, value}, Type::tuple);
  return pairs;
}

}  // namespace baton::model::jinja
