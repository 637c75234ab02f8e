#include "actors/front/gateway/api/chat_messages.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "actors/front/gateway/http/api_error.hpp"
#include "model/text/call_markers.hpp"
#include "model/text/reply/reply_parser.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_parts = 1 << 16;

std::string_view read_text_part(const Fields& part) {
  const std::string type(part.required_text("type"));
  if (type == "text" || type == "input_text") return part.required_text("text");
  if (type == "refusal") return part.required_text(type);
  throw only_supports(part.path_of("type"), "text is", type);
}

// SGLang joins text parts with a space, unless the template reads them itself.
std::string separator_of_parts(std::string_view role, const LoadedModel& model) {
  if (!model.served.sglang_compatible) return "";
  return role == "tool" ? " " : model.chat_template->part_separator().value_or(" ");
}

std::string read_content(const Fields& message, std::string_view role, const LoadedModel& model) {
  const std::string path = message.path_of("content");
  const Json* content = message.find("content");
  if (content == nullptr && (role == "assistant" || model.served.sglang_compatible)) return {};
  if (content == nullptr) throw invalid_field(path, "is required");
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_array()) throw invalid_field(path, "must be a string or a list of text parts");
  std::vector<std::string_view> parts;
  for (const Fields& part : message.objects("content", max_parts)) parts.push_back(read_text_part(part));
  return fmt::to_string(fmt::join(parts, separator_of_parts(role, model)));
}

std::string_view read_role(const Fields& message) {
  const std::string_view role = message.required_text("role");
  if (role == "developer") return "system";
  if (role == "system" || role == "user" || role == "assistant" || role == "tool") return role;
  if (role == "function") throw unsupported_field(message.path_of("role"), "use the role 'tool'");
  throw invalid_field(message.path_of("role"), "must be system, developer, user, assistant or tool");
}

// The API carries a call's arguments as text, and templates take an object. Text that is not a JSON object
// stays text: a client sends that back when a reply was cut off inside a call.
Json read_arguments(const Fields& function) {
  const Json* arguments = function.find("arguments");
  if (arguments == nullptr || *arguments == "") return Json::object();
  if (arguments->is_object()) return *arguments;
  const std::string_view text = function.required_text("arguments");
  try {
    if (Json parsed = parse_body(text, max_parts); parsed.is_object()) return parsed;
  } catch (const ApiError&) {
    return text;
  }
  return text;
}

Json read_call(const Fields& call) {
  const Fields function = call.required_object("function");
  Json plain;
  if (const auto id = call.text("id")) plain["id"] = *id;
  plain["type"] = "function";
  plain["function"] = {{"name", function.required_text("name")}, {"arguments", read_arguments(function)}};
  return plain;
}

// Clients and templates use three names for the reasoning: reasoning_content, thinking and reasoning.
void add_reasoning(const Fields& message, Json& plain) {
  std::optional<std::string_view> reasoning = message.text("reasoning_content");
  const Json* thinking = message.find("thinking");
  if (!reasoning && thinking != nullptr && thinking->is_string()) reasoning = message.text("thinking");
  if (!reasoning) reasoning = message.text("reasoning");
  if (!reasoning) return;
  plain["reasoning_content"] = *reasoning;
  if (thinking == nullptr) plain["thinking"] = *reasoning;
}

// With "separate_reasoning": false, a client gets gpt-oss's analysis in the content, and may send it back so.
// The model's template refuses that.
void move_analysis_out_of_content(Json& plain) {
  const auto& content = plain["content"].get_ref<const std::string&>();
  if (content.find(model::harmony::analysis_header) == std::string::npos) return;
  const model::Expectation expectation{.reasoning_dialect = model::ReasoningDialect::harmony,
                                       .reasoning = model::Reasoning::may_open};
  model::ReplyParser parser(expectation);
  const model::ReplyDelta most = parser.push(content);
  const model::ReplyDelta rest = parser.finish(/*is_cut=*/false);
  plain["content"] = most.content + rest.content;
  for (const char* field : {"reasoning_content", "thinking"}) plain[field] = most.reasoning + rest.reasoning;
}

Json read_message(const Fields& message, const LoadedModel& model) {
  for (const char* field : {"function_call", "audio", "tools", "prefix"}) {
    const Json* value = message.find(field);
    if (value != nullptr && !value->empty() && *value != false)
      throw unsupported_field(message.path_of(field), "leave it out");
  }
  const std::string_view role = read_role(message);
  Json plain;
  plain["role"] = role;
  plain["content"] = read_content(message, role, model);
  if (role == "assistant" && model.dialect.reasoning == model::ReasoningDialect::harmony)
    move_analysis_out_of_content(plain);
  add_reasoning(message, plain);
  for (const char* field : {"name", "tool_call_id"}) {
    if (const auto value = message.text(field)) plain[field] = *value;
  }
  for (const Fields& call : message.objects("tool_calls", max_parts)) {
    plain["tool_calls"].push_back(read_call(call));
  }
  // Empty values are left out, because templates treat even an empty tool_calls list as having calls.
  for (const auto& [key, value] : message.json().get_ref<const Json::object_t&>()) {
    if (!value.empty() && !plain.contains(key)) plain[key] = value;
  }
  return plain;
}

}  // namespace

Json read_messages(const Fields& body, const LoadedModel& model) {
  Json messages = Json::array();
  for (const Fields& message : body.objects("messages", model.served.context_length)) {
    messages.push_back(read_message(message, model));
  }
  if (messages.empty()) throw invalid_field("messages", "must be a list of at least one message");
  return messages;
}

}  // namespace baton::http
