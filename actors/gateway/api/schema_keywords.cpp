#include "actors/gateway/api/schema_keywords.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

bool is_among(std::string_view keyword, std::initializer_list<std::string_view> keywords) {
  return std::ranges::find(keywords, keyword) != keywords.end();
}

bool narrows(std::string_view keyword) {
  return is_among(keyword,
                  {"properties", "required", "patternProperties", "minProperties", "maxProperties", "items",
                   "prefixItems", "minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum",
                   "exclusiveMaximum", "multipleOf", "pattern", "minLength", "maxLength"});
}

// XGrammar then heeds nothing else of it.
bool defers(const Json& schema) {
  return schema.contains("$ref") || schema.contains("anyOf") || schema.contains("oneOf") ||
         schema.contains("allOf");
}

bool has_untyped_branch(const Json& schema) {
  const auto is_untyped = [](const Json& branch) {
    return !branch.contains("type") && !branch.contains("const") && !branch.contains("enum") &&
           !defers(branch);
  };
  return std::ranges::any_of(std::array{"anyOf", "oneOf", "allOf"}, [&](const char* keyword) {
    return schema.contains(keyword) &&
           std::any_of(schema[keyword].begin(), schema[keyword].end(), is_untyped);
  });
}

bool describes_all(const Json& schema, const Json& names) {
  return std::all_of(names.begin(), names.end(), [&](const Json& name) {
    return name.is_string() && schema.contains("properties") &&
           schema["properties"].contains(name.get<std::string>());
  });
}

bool is_unenforced(const Json& schema, std::string_view keyword, const Json& value) {
  if (narrows(keyword) && defers(schema)) return true;
  if (keyword == "type") return has_untyped_branch(schema);
  if (keyword == "required") return !describes_all(schema, value);
  if (keyword == "uniqueItems") return value == true;
  if (keyword == "allOf") return value.size() > 1;
  if (keyword == "$ref") return value.is_string() && !value.get_ref<const std::string&>().starts_with('#');
  if (keyword == "minLength" || keyword == "maxLength")
    return schema.contains("pattern") || schema.contains("format");
  return is_among(keyword, {"not", "if", "multipleOf", "contains", "dependencies", "dependentRequired",
                            "dependentSchemas"});
}

// Their values are lists of schemas, or objects from names to schemas.
bool holds_several(std::string_view keyword) {
  return is_among(keyword, {"properties", "patternProperties", "$defs", "definitions", "anyOf", "oneOf",
                            "allOf", "prefixItems"});
}

bool holds_one(std::string_view keyword) {
  return is_among(keyword, {"items", "additionalProperties", "propertyNames", "unevaluatedItems",
                            "unevaluatedProperties"});
}

}  // namespace

void refuse_unenforced_keywords(const Json& schema, const std::string& field) {
  if (!schema.is_object()) return;
  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
    if (is_unenforced(schema, keyword, value)) {
      throw unsupported_field(
          field,
          fmt::format("its '{}' cannot be enforced, so leave that out, or set 'strict' to false", keyword));
    }
    if (holds_one(keyword)) refuse_unenforced_keywords(value, field);
    if (!holds_several(keyword)) continue;
    for (const Json& inner : value) refuse_unenforced_keywords(inner, field);
  }
}

}  // namespace baton::http
