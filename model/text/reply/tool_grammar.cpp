#include "model/text/reply/tool_grammar.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/reply/json_text.hpp"

namespace baton::model::tags {
namespace {

bool names_another_type(const Format& name) {
  static const Strings names{"array", "boolean", "integer", "null", "number", "string"};
  return name.is_string() && std::ranges::count(names, name.get<std::string>()) > 0;
}

// Arguments are an object, whether or not the schema says so. If the tool is not strict, an invalid type such
// as "dict" is passed over.
Format schema_of(const Tool& tool) {
  if (tool.parameters.empty()) return {{"type", "object"}, {"properties", Format::object()}};
  const std::string what = fmt::format("the parameters of tool '{}'", tool.name);
  Format schema = parse_object(tool.parameters, what);
  const Format type = schema.value("type", Format("object"));
  // A value that is no array iterates over itself.
  if (std::find(type.begin(), type.end(), "object") == type.end() &&
      (tool.strict || std::any_of(type.begin(), type.end(), names_another_type))) {
    throw GrammarError(what + " must have the type \"object\"");
  }
  schema["type"] = "object";
  return schema;
}

}  // namespace

ToolGrammar::ToolGrammar(const Expectation& expectation, bool is_loose)
    : expectation_(expectation),
      is_loose_(is_loose),
      dialect_(dialect_of_calls(expectation)),
      markers_(markers_of(dialect_)) {}

bool ToolGrammar::follows_schema(const Tool& tool) const {
  if (tool.strict || is_loose_) return tool.strict;
  if (expectation_.calls == Calls::required) return true;
  return expectation_.follows_schemas && parse_object(tool.parameters, tool.field)["type"] == "object";
}

Format ToolGrammar::arguments(const Tool& tool) const {
  Format format = json_like(schema_of(tool), style_of_arguments());
  format["strict"] = tool.strict;
  format["field"] = tool.field;
  return dialect_ == ToolDialect::glm ? sequence({line_breaks(), format}) : format;
}

std::string_view ToolGrammar::style_of_arguments() const {
  if (dialect_ == ToolDialect::qwen3_coder) return "qwen_xml";
  if (dialect_ == ToolDialect::glm) return "glm_xml";
  if (dialect_ == ToolDialect::gemma4) return "gemma";
  return is_dsml(dialect_) ? "deepseek_xml" : "json";
}

Format ToolGrammar::any_arguments() const {
  if (markers_.key_open.empty())
    return json_like({{"type", "object"}, {"additionalProperties", true}}, style_of_arguments());
  const Format key = pattern(R"([^"<>\n]+)");
  const Format parameter = sequence({literal(markers_.key_open), key, any_value(), line_breaks()});
  return sequence({line_breaks(), any_number_of(parameter)});
}

// From the end of a parameter's key.
Format ToolGrammar::any_value() const {
  const Format text = text_without({});
  const std::string_view close = markers_.value_close;
  if (is_dsml(dialect_)) {
    return one_of(
        {tag(dsml_text_follows, text, close), tag(dsml_json_follows, json_like(Format::object()), close)});
  }
  if (markers_.value_open.empty()) return tag(markers_.key_close, text, close);
  return sequence({literal(markers_.key_close), line_breaks(), tag(markers_.value_open, text, close)});
}

// The tools that take any arguments share one regex
// for their names, as each further choice adds to the work of following the grammar.
Format ToolGrammar::name_and_arguments(std::string_view after_name, const Format& before_arguments) const {
  const bool is_json = dialect_ == ToolDialect::qwen || dialect_ == ToolDialect::llama3;
  Formats choices;
  const auto add_choice = [&](const Format& head, const Format& tail) {
    choices.push_back(before_arguments.is_null() ? sequence({head, tail})
                                                 : sequence({head, before_arguments, tail}));
  };
  Strings loose_names;
  for (const Tool& tool : expectation_.tools) {
    const std::string head = (is_json ? json_escaped(tool.name) : tool.name) + std::string(after_name);
    if (follows_schema(tool)) {
      add_choice(literal(head), arguments(tool));
    } else {
      loose_names.push_back(regex_escaped(head));
    }
  }
  if (!loose_names.empty()) {
    add_choice(pattern(fmt::to_string(fmt::join(loose_names, "|"))), any_arguments());
  }
  return one_of(choices);
}

}  // namespace baton::model::tags
