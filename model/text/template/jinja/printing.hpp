// Values as text, spelled as Python's str() and json.dumps() spell them.
#pragma once

#include <optional>
#include <string>

#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

// An undefined value is empty.
std::string to_text(const Value& value);

struct JsonStyle {
  std::optional<std::string> indent;  // Unset: all on one line.
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool ensure_ascii = false;
  bool sort_keys = false;
};

std::string to_json_text(const Value& value, const JsonStyle& style);

}  // namespace baton::model::jinja
