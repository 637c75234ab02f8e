#include "actors/front/gateway/api/tools.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/http/api_error.hpp"
#include "actors/front/gateway/translate/translation.hpp"

namespace baton::http {
namespace {

using Tools = std::vector<model::Tool>;

constexpr std::size_t max_name_bytes = 256;

Fields function_of(const Fields& tool) {
  const std::string_view type = tool.text("type").value_or("function");
  if (type == "function") return tool.required_object("function");
  throw only_supports(tool.path_of("type"), "function is", type);
}

// Some dialects write a name between quotes or markers, with no way to escape it.
bool breaks_a_name(unsigned char letter) {
  return letter < ' ' || std::string_view("\"\\<>").find(static_cast<char>(letter)) != std::string_view::npos;
}

model::Tool read_tool(const Fields& function) {
  const std::string_view name = function.required_text("name");
  if (name.empty() || name.size() > max_name_bytes || std::ranges::any_of(name, breaks_a_name)) {
    throw invalid_field(
        function.path_of("name"),
        fmt::format(R"(must have 1 to {} bytes, and no control character, ", \, < or >)", max_name_bytes));
  }
  const auto parameters = function.object("parameters");
  const bool is_strict = function.boolean("strict").value_or(false);
  const bool takes_none = !parameters || parameters->json().empty();
  return {.name = std::string(name),
          .parameters = takes_none ? R"({"type":"object","properties":{},"additionalProperties":false})"
                                   : parameters->json().dump(),
          .strict = is_strict,
          .field = function.path_of("parameters")};
}

Tools::const_iterator find_tool(const Tools& tools, std::string_view name) {
  return std::ranges::find(tools, name, &model::Tool::name);
}

Tools read_offered(const Fields& body) {
  Tools tools;
  for (const Fields& item : body.objects("tools", max_tools)) {
    const Fields function = function_of(item);
    model::Tool tool = read_tool(function);
    if (find_tool(tools, tool.name) != tools.end()) {
      throw invalid_field(function.path_of("name"), "is the name of an earlier tool");
    }
    tools.push_back(std::move(tool));
  }
  return tools;
}

model::Tool read_named(const Fields& choice, const Tools& offered) {
  const Fields function = function_of(choice);
  const std::string_view name = function.required_text("name");
  if (const auto tool = find_tool(offered, name); tool != offered.end()) return *tool;
  throw invalid_field(function.path_of("name"), fmt::format("is '{}', which 'tools' lacks", excerpt(name)));
}

model::Expectation in_mode(std::string_view mode, const std::string& field, Tools tools) {
  if (mode == "none") return {};
  if (mode == "auto") return {.tools = std::move(tools)};
  if (mode != "required") throw invalid_field(field, "must be none, auto, required or an object");
  if (tools.empty()) throw invalid_field(field, "is required, but there are no tools");
  return {.tools = std::move(tools), .calls = model::Calls::required};
}

model::Expectation read_choice(const Fields& body, Tools offered) {
  const Json* value = body.find("tool_choice");
  if (value == nullptr || value->is_string()) {
    return in_mode(body.text("tool_choice").value_or("auto"), "tool_choice", std::move(offered));
  }
  const Fields choice = body.required_object("tool_choice");
  if (choice.text("type") != "allowed_tools") {
    return {.tools = {read_named(choice, offered)}, .calls = model::Calls::required, .parallel_calls = false};
  }
  const Fields subset = choice.required_object("allowed_tools");
  Tools allowed;
  for (const Fields& item : subset.objects("tools", max_tools)) {
    model::Tool tool = read_named(item, offered);
    if (find_tool(allowed, tool.name) == allowed.end()) allowed.push_back(std::move(tool));
  }
  return in_mode(subset.required_text("mode"), subset.path_of("mode"), std::move(allowed));
}

}  // namespace

model::Expectation read_tools(const Fields& body, model::ToolDialect dialect) {
  model::Expectation expectation = read_choice(body, read_offered(body));
  if (!body.boolean("parallel_tool_calls").value_or(true)) expectation.parallel_calls = false;
  expectation.dialect = dialect;
  if (dialect == model::ToolDialect::qwen3_coder || dialect == model::ToolDialect::glm) {
    for (model::Tool& tool : expectation.tools) tool.types = model::find_parameter_types(tool.parameters);
  }
  return expectation;
}

}  // namespace baton::http
