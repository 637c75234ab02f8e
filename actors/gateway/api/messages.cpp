#include "actors/gateway/api/messages.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_parts = 1 << 16;

std::string_view read_text_part(const Fields& part) {
  const std::string type(part.required_text("type"));
  if (type == "text" || type == "refusal") return part.required_text(type);
  throw unsupported_field(part.path_of("type"), fmt::format("only text is, and this is '{}'", excerpt(type)));
}

std::string read_content(const Fields& message, std::string_view role) {
  const std::string path = message.path_of("content");
  const Json* content = message.find("content");
  if (content == nullptr && role == "assistant") return {};
  if (content == nullptr) throw invalid_field(path, "is required");
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_array()) throw invalid_field(path, "must be a string or a list of text parts");
  std::string text;
  for (const Fields& part : message.objects("content", max_parts)) text += read_text_part(part);
  return text;
}

std::string_view read_role(const Fields& message) {
  const std::string_view role = message.required_text("role");
  if (role == "developer") return "system";
  if (role == "system" || role == "user" || role == "assistant" || role == "tool") return role;
  if (role == "function") throw unsupported_field(message.path_of("role"), "use the role 'tool'");
  throw invalid_field(message.path_of("role"), "must be system, developer, user, assistant or tool");
}

// The API carries arguments as text, and templates take an object.
Json read_arguments(const Fields& function) {
  const Json* arguments = function.find("arguments");
  if (arguments == nullptr || *arguments == "") return Json::object();
  if (arguments->is_object()) return *arguments;
  const std::string_view text = function.required_text("arguments");
  const ApiError refusal = invalid_field(function.path_of("arguments"), "must hold a JSON object");
  Json parsed;
  try {
    parsed = parse_body(text, max_parts);
  } catch (const ApiError&) {
    throw ApiError(refusal);
  }
  if (!parsed.is_object()) throw ApiError(refusal);
  return parsed;
}

Json read_call(const Fields& call) {
  const Fields function = call.required_object("function");
  Json plain;
  if (const auto id = call.text("id")) plain["id"] = *id;
  plain["type"] = "function";
  plain["function"] = {{"name", function.required_text("name")}, {"arguments", read_arguments(function)}};
  return plain;
}

Json read_message(const Fields& message) {
  for (const char* field : {"function_call", "audio", "tools", "prefix"}) {
    const Json* value = message.find(field);
    if (value != nullptr && !value->empty() && *value != false)
      throw unsupported_field(message.path_of(field), "leave it out");
  }
  const std::string_view role = read_role(message);
  Json plain;
  plain["role"] = role;
  plain["content"] = read_content(message, role);
  if (const auto reasoning = message.text("reasoning")) plain["reasoning_content"] = *reasoning;
  for (const char* field : {"name", "reasoning_content", "tool_call_id"}) {
    if (const auto value = message.text(field)) plain[field] = *value;
  }
  for (const Fields& call : message.objects("tool_calls", max_parts)) {
    plain["tool_calls"].push_back(read_call(call));
  }
  return plain;
}

}  // namespace

Json read_messages(const Fields& body, std::size_t most_messages) {
  Json messages = Json::array();
  for (const Fields& message : body.objects("messages", most_messages)) {
    messages.push_back(read_message(message));
  }
  if (messages.empty()) throw invalid_field("messages", "must be a list of at least one message");
  return messages;
}

}  // namespace baton::http
