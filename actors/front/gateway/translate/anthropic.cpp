#include "actors/front/gateway/translate/anthropic.hpp"

#include <fmt/format.h>

#include <climits>

#include "actors/front/gateway/http/fields.hpp"
#include "actors/front/gateway/translate/anthropic_blocks.hpp"

namespace baton::http {
namespace {

// Each unsupported field, with the values that are accepted because they change nothing.
constexpr std::string_view lacking_in_messages = R"({
  "mcp_servers": [[]],
  "container": [],
  "compaction": [],
  "n": [1],
  "logprobs": [false],
  "return_token_ids": [false]
})";

// Claude Code begins its system prompt with a block that is meant for Anthropic's servers and not for the
// model. It changes with every request, so no prefix would ever be cached.
void drop_billing_block(Json& body) {
  const auto system = body.find("system");
  if (system == body.end() || !system->is_array()) return;
  std::erase_if(system->get_ref<Json::array_t&>(), [](const Json& block) {
    const auto text = block.find("text");
    if (text == block.end() || !text->is_string()) return false;
    const auto& line = text->get_ref<const std::string&>();
    return line.starts_with("x-anthropic-billing-header:") && line.find('\n') == std::string::npos;
  });
}

void apply_edit(const Fields& edit, ChatBuilder& chat) {
  const std::string_view type = edit.required_text("type");
  if (!type.starts_with("clear_thinking_"))
    throw only_supports(edit.path_of("type"), "clear_thinking is", type);
  if (const Json* keep = edit.find("keep"); keep != nullptr && *keep == "all") return;
  const std::optional<Fields> keep = edit.object("keep");
  if (keep && keep->text("type") == "all") return;
  chat.keep_reasoning_of_last(keep ? keep->integer("value", 1, INT_MAX).value_or(1) : 1);
}

// The SDK's tool runner asks for a thread by default. Beginning one changes nothing. With this code for one
// that is to go on, the SDK sends its whole history again.
void refuse_to_continue_thread(const Fields& body) {
  if (const auto thread = body.object("thread"); thread && thread->required_text("type") != "create")
    throw ApiError(400, "thread_not_found", "'thread' is not kept by this server: send all the messages.",
                   "thread");
}

Json read_turns(const Fields& body, const ChatTraits& traits) {
  ChatBuilder chat(traits);
  if (const std::string system = read_system_prompt(body); !system.empty()) chat.add_system(system);
  const std::vector<Fields> messages = body.objects("messages");
  if (messages.empty()) throw invalid_field("messages", "must be a list of at least one message");
  for (const Fields& message : messages) add_turn(message, chat);
  if (const auto management = body.object("context_management")) {
    for (const Fields& edit : management->objects("edits")) apply_edit(edit, chat);
  }
  return chat.take_messages();
}

// The reply goes on from a last message that is the assistant's.
void translate_prefill(Json& messages, Json& changes) {
  if (messages.empty() || messages.back()["role"] != "assistant") return;
  if (messages.back()["content"] == "") return messages.erase(messages.size() - 1);
  changes["continue_final_message"] = true;
}

Json translate_custom_tool(const Fields& tool) {
  if (const auto type = tool.text("type"); type && type != "custom")
    throw only_supports(tool.path_of("type"), "tools that the client runs, with an input_schema, are", *type);
  Json function = {{"name", tool.required_text("name")}};
  std::string description(tool.text("description").value_or(""));
  if (const Json* examples = tool.list("input_examples"); examples != nullptr && !examples->empty())
    description += "\nExamples of input: " + examples->dump();
  function["description"] = description;
  function["parameters"] = tool.required_object("input_schema").json();
  if (tool.boolean("strict") == true) function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

void translate_custom_tools(const Fields& body, Json& changes, FieldNames& names) {
  changes["tools"] = Json::array();
  for (const Fields& tool : body.objects("tools", max_tools)) {
    const std::string function = fmt::format("tools[{}].function", changes["tools"].size());
    names.add(function + ".parameters", tool.path_of("input_schema"));
    names.add(function + ".name", tool.path_of("name"));
    changes["tools"].push_back(translate_custom_tool(tool));
  }
  const std::optional<Fields> choice = body.object("tool_choice");
  if (!choice) return;
  const std::string_view type = choice->required_text("type");
  if (type == "tool") {
    changes["tool_choice"] = {{"type", "function"}, {"function", {{"name", choice->required_text("name")}}}};
    names.add("tool_choice.function", "tool_choice");
  } else if (type == "auto" || type == "none" || type == "any") {
    changes["tool_choice"] = type == "any" ? "required" : type;
  } else {
    throw invalid_field(choice->path_of("type"), "must be auto, any, tool or none");
  }
  if (choice->boolean("disable_parallel_tool_use") == true) changes["parallel_tool_calls"] = false;
}

// `output_format` is where the SDKs of 2025 put the format.
void translate_output_config(const Fields& body, Json& changes, FieldNames& names) {
  const std::optional<Fields> config = body.object("output_config");
  if (config && config->find("task_budget") != nullptr)
    throw unsupported_field(config->path_of("task_budget"), "leave it out");
  if (config && config->text("effort")) {
    changes["reasoning_effort"] = *config->text("effort");
    names.add("reasoning_effort", config->path_of("effort"));
  }
  const bool is_in_config = config && config->find("format") != nullptr;
  const std::optional<Fields> format = is_in_config ? config->object("format") : body.object("output_format");
  if (!format) return;
  if (format->required_text("type") != "json_schema")
    throw invalid_field(format->path_of("type"), "must be json_schema");
  changes["response_format"] = {
      {"type", "json_schema"}, {"schema", format->required_object("schema").json()}, {"strict", true}};
  names.add("response_format", is_in_config ? config->path_of("format") : "output_format");
}

// A chat reads `thinking` as it is. But a client that says nothing of it expects its first block to be text.
// Returns whether the reasoning is to be omitted.
bool translate_thinking(const Fields& body, const ChatTraits& traits, Json& changes) {
  const std::optional<Fields> thinking = body.object("thinking");
  if (!thinking) {
    const bool has_effort = changes.contains("reasoning_effort") || body.find("reasoning_effort") != nullptr;
    if (!has_effort && !traits.has_reasoning_switch) changes["thinking"] = {{"type", "disabled"}};
    return false;
  }
  const std::string_view type = thinking->required_text("type");
  if (type != "enabled" && type != "adaptive" && type != "disabled")
    throw only_supports(thinking->path_of("type"), "enabled, adaptive and disabled are", type);
  return thinking->text("display") == "omitted";
}

}  // namespace

MessagesRequest translate_messages_request(Json& body, const ChatTraits& traits, FieldNames& names) {
  static const Json unsupported = Json::parse(lacking_in_messages);
  const Fields fields(body);
  refuse_unless_neutral(unsupported, fields);
  refuse_to_continue_thread(fields);
  drop_billing_block(body);

  MessagesRequest request;
  Json changes = Json::object();
  Json messages = read_turns(fields, traits);
  translate_prefill(messages, changes);
  if (changes.contains("continue_final_message")) names.add("continue_final_message", "messages");
  translate_custom_tools(fields, changes, names);
  translate_output_config(fields, changes, names);
  request.omits_thinking = translate_thinking(fields, traits, changes);
  if (const Json* stop = fields.list("stop_sequences")) {
    changes["stop"] = *stop;
    names.add("stop", "stop_sequences");
  }
  rewrite_as_chat(body, {"system", "messages"}, std::move(changes), std::move(messages));
  return request;
}

}  // namespace baton::http
