// The types that a tool's schema allows for each parameter. Some dialects write a string without quotes, so
// only the schema tells 7 from "7".
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "model/text/json_types.hpp"

namespace baton::model {

struct ParameterTypes {
  JsonTypes of(std::string_view name) const {
    const auto found = named.find(name);
    return found == named.end() ? others : found->second;
  }

  std::map<std::string, JsonTypes, std::less<>> named;
  JsonTypes others = json_any;
};

// Takes a JSON schema, as text. A part of the schema that cannot be understood allows any type.
ParameterTypes find_parameter_types(const std::string& schema);

}  // namespace baton::model
