// Reads and builds messages, and the other objects of a conversation, as a template's values.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

inline Value object(std::initializer_list<std::pair<const char*, Value>> members) {
  Dict entries;
  for (const auto& [key, value] : members) entries.emplace_back(Value(key), value);
  return Value(std::move(entries));
}

inline Value message(const char* role, std::string_view content) {
  return object({{"role", Value(role)}, {"content", Value(content)}});
}

// None if there is no such member, or if `holder` is not an object.
inline Value member(const Value& holder, std::string_view key) {
  const Value* found = holder.is(Type::dict) ? find_entry(holder.entries(), key) : nullptr;
  return found == nullptr ? Value() : *found;
}

inline Value with_member(const Value& holder, std::string_view key, Value value) {
  Dict entries = holder.entries();
  set_entry(entries, Value(key), std::move(value));
  return Value(std::move(entries));
}

}  // namespace baton::model::jinja
