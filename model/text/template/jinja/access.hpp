// Jinja's attributes, subscripts, slices and iteration. Strings count in code points.
#pragma once

#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

// `value.name` looks for a method and then for an entry, and `value[key]` the other way round. What is absent
// is undefined. An attribute or item of an undefined value is an error.
Value get_attribute(const Value& value, std::string_view name);
Value get_item(const Value& value, const Value& key);

// A bound that was left out is None.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// A list's items, a dict's keys, a string's characters, and nothing of an undefined value.
List iterate(const Value& value);
bool is_iterable(const Value& value);
std::size_t length_of(const Value& value);

// A dict's entries as (key, value) tuples.
List entry_pairs(const Dict& entries);

}  // namespace baton::model::jinja
