#include "actors/front/gateway/api/content_format.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// Enough for a line break and deep indentation. Without a bound, a model can emit whitespace until its tokens
// run out.
constexpr int max_whitespace = 32;
constexpr std::size_t max_structures = 1024;
constexpr std::size_t max_embedded_values = 1 << 18;

// SGLang takes a schema or a tag as a string that holds JSON, and OpenAI takes the JSON itself. Both are
// accepted.
Json embedded_json(const Fields& fields, const std::string& key) {
  const Json* value = fields.find(key);
  if (value == nullptr) throw invalid_field(fields.path_of(key), "is required");
  if (!value->is_string()) return *value;
  const auto& text = value->get_ref<const std::string&>();
  try {
    return parse_body(text, max_embedded_values);
  } catch (const ApiError& error) {
    throw invalid_field(fields.path_of(key), fmt::format("must hold JSON ({})", error.what()));
  }
}

Json following_schema(Json schema) {
  return {
      {"type", "json_schema"}, {"json_schema", std::move(schema)}, {"max_whitespace_cnt", max_whitespace}};
}

// model/text/grammar/schema/lowering.hpp says what these fields do.
void set_strictness(Json& format, bool is_strict, const std::string& field) {
  format["strict"] = is_strict;
  format["checked"] = true;
  format["field"] = field;
}

// OpenAI's response_format is strict only if it says so. SGLang's fields are strict unless they say
// otherwise.
Json read_schema(const Fields& fields, const std::string& key, bool is_strict_by_default = true) {
  Json schema = embedded_json(fields, key);
  if (!schema.is_object() && schema != true)
    throw invalid_field(fields.path_of(key), "must be a JSON schema");
  Json format = following_schema(std::move(schema));
  set_strictness(format, fields.boolean("strict").value_or(is_strict_by_default), fields.path_of(key));
  return format;
}

// Gives the schemas nested in a format the same strictness and whitespace limit as a top-level schema.
void hold_schemas_in(Json& format, const std::string& field) {
  if (format.is_object() && format.contains("json_schema")) {
    set_strictness(format, Fields(format, field).boolean("strict").value_or(true), field);
    format["max_whitespace_cnt"] = max_whitespace;
  } else if (format.is_structured()) {
    for (Json& part : format) hold_schemas_in(part, field);
  }
}

// The older form of a structural tag has `structures` and `triggers` instead of `format`.
Json read_structural_tag(const Fields& tag) {
  if (tag.find("structures") == nullptr) {
    Json format = tag.required_object("format").json();
    hold_schemas_in(format, tag.path_of("format"));
    return format;
  }
  Json tags = Json::array();
  for (const Fields& structure : tag.objects("structures", max_structures)) {
    tags.push_back({{"type", "tag"},
                    {"begin", structure.required_text("begin")},
                    {"content", read_schema(structure, "schema")},
                    {"end", structure.required_text("end")}});
  }
  const Json* triggers = tag.list("triggers", max_structures);
  if (triggers == nullptr) throw invalid_field(tag.path_of("triggers"), "is required");
  return {{"type", "triggered_tags"}, {"triggers", *triggers}, {"tags", std::move(tags)}};
}

Json read_response_format(const Fields& format) {
  const std::string_view type = format.required_text("type");
  if (type == "text") return {};
  if (type == "json_object") return following_schema({{"type", "object"}, {"additionalProperties", true}});
  if (type == "json_schema") {
    const Fields holder = format.find("schema") != nullptr ? format : format.required_object("json_schema");
    return read_schema(holder, "schema", /*is_strict_by_default=*/false);
  }
  if (type == "structural_tag") return read_structural_tag(format);
  throw invalid_field(format.path_of("type"), "must be text, json_object, json_schema or structural_tag");
}

// Null if the field asks for nothing.
Json read_format(const Fields& fields, const std::string& key) {
  const Json* value = fields.find(key);
  if (value == nullptr || *value == "") return {};
  if (key == "response_format") return read_response_format(fields.required_object(key));
  if (key == "json_schema") return read_schema(fields, key);
  if (key == "regex") return {{"type", "regex"}, {"pattern", fields.required_text(key)}};
  if (key == "ebnf") return {{"type", "grammar"}, {"grammar", fields.required_text(key)}};
  const Json tag = embedded_json(fields, key);
  return read_structural_tag(Fields(tag, fields.path_of(key)));
}

}  // namespace

std::string read_content_format(const Fields& fields) {
  std::string found;
  std::string found_in;
  for (const char* key : {"response_format", "json_schema", "regex", "ebnf", "structural_tag"}) {
    const Json format = read_format(fields, key);
    if (format.is_null()) continue;
    if (!found.empty()) {
      throw invalid_field(fields.path_of(key), fmt::format("may not be set with '{}'", found_in));
    }
    found = format.dump();
    found_in = key;
  }
  return found;
}

}  // namespace baton::http
