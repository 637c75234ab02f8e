#include "actors/front/gateway/translate/responses.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "actors/front/gateway/translate/response_ids.hpp"
#include "actors/front/gateway/translate/response_items.hpp"

namespace baton::http {
namespace {

// Each is fetched by itself, perhaps from another gateway.
constexpr std::size_t max_referred_responses = 1024;
constexpr std::size_t max_namespace_bytes = 128;

// Each unsupported field, with the values that are accepted because they change nothing.
constexpr std::string_view lacking_in_responses = R"({
  "background": [false],
  "conversation": [],
  "prompt": [],
  "context_management": [[]],
  "moderation": [],
  "messages": [],
  "n": [1],
  "logprobs": [false],
  "return_token_ids": [false]
})";

// The settings that a response repeats, with their defaults.
constexpr std::string_view echoed_settings = R"({
  "background": false,
  "instructions": null,
  "max_output_tokens": null,
  "metadata": {},
  "parallel_tool_calls": true,
  "previous_response_id": null,
  "prompt_cache_key": null,
  "reasoning": {"effort": null, "summary": null},
  "safety_identifier": null,
  "text": {"format": {"type": "text"}},
  "tool_choice": "auto",
  "tools": [],
  "top_logprobs": 0,
  "truncation": "disabled",
  "user": null
})";

std::string without_brackets(std::string_view text) {
  return std::string(text.substr(1, text.size() - 2));
}

void echo_settings(const Fields& body, ResponsesRequest& request) {
  static const Json defaults = Json::parse(echoed_settings);
  body.object("metadata");  // Nothing else reads these, so only their types are checked.
  for (const char* field : {"prompt_cache_key", "safety_identifier", "user"}) body.text(field);
  Json echo = defaults;
  for (auto& [key, value] : echo.get_ref<Json::object_t&>()) {
    if (const Json* given = body.find(key)) value = *given;
  }
  // OpenAI's types demand a name for a schema, which baton has no use for.
  if (const auto format = Fields(echo["text"], "text").object("format");
      format && format->text("type") == "json_schema")
    echo["text"]["format"]["name"] = std::string(format->text("name").value_or("response"));
  Json lasting = Json::object();
  for (const char* field : {"instructions", "tools"}) {
    lasting[field] = std::move(echo[field]);
    echo.erase(field);
  }
  // They are escaped as json_string() escapes.
  request.lasting_settings = without_brackets(lasting.dump(-1, ' ', /*ensure_ascii=*/true));
  request.other_settings = without_brackets(echo.dump(-1, ' ', /*ensure_ascii=*/true));
}

std::vector<Fields> input_items_of(const Fields& body) {
  const Json* input = body.find("input");
  if (input == nullptr || input->is_string()) return {};
  if (!input->is_array()) throw invalid_field("input", "must be a string or a list of items");
  return body.objects("input");
}

// The request's own input as a list of items, with each reference replaced by its item.
Json read_input(const Fields& body, const Json& outputs) {
  const Json* input = body.find("input");
  if (input != nullptr && input->is_string()) return Json::array({{{"role", "user"}, {"content", *input}}});
  std::map<std::string_view, const Json*> by_id;
  for (const Json& item : outputs) by_id[Fields(item).required_text("id")] = &item;
  Json items = Json::array();
  for (const Fields& item : input_items_of(body)) {
    if (!is_item_reference(item)) {
      items.push_back(item.json());
      continue;
    }
    // Each item is copied only once, so the input can be no larger than what was fetched for it.
    const auto found = by_id.extract(item.required_text("id"));
    if (!found)
      throw invalid_field(item.path_of("id"), "names no stored item, or one that the input has already");
    items.push_back(*found.mapped());
  }
  return items;
}

// Chat templates have no place for a verbosity or for what a format is for, so the model is told in words.
std::string read_instructions(const Fields& body) {
  std::vector<std::string_view> parts = {body.text("instructions").value_or("")};
  if (const std::optional<Fields> text = body.object("text")) {
    if (const auto format = text->object("format")) parts.push_back(format->text("description").value_or(""));
    const std::string_view verbosity = text->text("verbosity").value_or("medium");
    if (verbosity != "low" && verbosity != "medium" && verbosity != "high")
      throw invalid_field("text.verbosity", "must be low, medium or high");
    if (verbosity != "medium")
      parts.emplace_back(verbosity == "low" ? "Keep your answers brief." : "Answer in detail.");
  }
  std::erase(parts, "");
  return fmt::to_string(fmt::join(parts, "\n\n"));
}

Json read_items(const Fields& body, const Json& conversation, const Json& input, const ChatTraits& traits) {
  if (conversation.empty() && input.empty()) throw invalid_field("input", "must be a string or have an item");
  ChatBuilder chat(traits);
  if (const std::string instructions = read_instructions(body); !instructions.empty())
    chat.add_system(instructions);
  for (const Json& item : conversation) add_item(Fields(item, "previous_response_id"), chat);
  for (std::size_t index = 0; index < input.size(); ++index)
    add_item(Fields(input[index], fmt::format("input[{}]", index)), chat);
  if (const auto reasoning = body.object("reasoning")) {
    if (const auto mode = reasoning->text("mode"); mode && mode != "standard")
      throw only_supports(reasoning->path_of("mode"), "standard is", *mode);
    if (reasoning->text("context") == "current_turn") chat.keep_reasoning_of_current_turn();
  }
  return chat.take_messages();
}

void add_function(const Fields& tool, std::string_view space, Json& tools, ResponsesRequest& request,
                  FieldNames& names) {
  if (const std::string_view type = tool.required_text("type"); type != "function")
    throw only_supports(tool.path_of("type"), "function tools, and namespaces of them, are", type);
  if (tools.size() == max_tools)
    throw invalid_field("tools", fmt::format("may have {} functions", max_tools));
  const std::string name = qualified_name(space, tool.required_text("name"));
  if (!space.empty()) request.namespace_lengths[name] = space.size();
  std::string description(tool.text("description").value_or(""));
  if (const auto result = tool.object("output_schema"))
    description += "\nIt returns: " + result->json().dump();
  Json function = {{"name", name}, {"description", description}};
  if (const auto parameters = tool.object("parameters")) function["parameters"] = parameters->json();
  if (tool.boolean("strict") == true) function["strict"] = true;
  names.add(fmt::format("tools[{}].function", tools.size()), tool.path());
  tools.push_back({{"type", "function"}, {"function", std::move(function)}});
}

Json translate_functions(const Fields& body, ResponsesRequest& request, FieldNames& names) {
  Json tools = Json::array();
  for (const Fields& tool : body.objects("tools", max_tools)) {
    if (tool.text("type") != "namespace") {
      add_function(tool, "", tools, request, names);
      continue;
    }
    const std::string_view space = tool.required_text("name");
    if (space.size() > max_namespace_bytes)
      throw invalid_field(tool.path_of("name"),
                          fmt::format("may have at most {} bytes", max_namespace_bytes));
    const std::size_t first = tools.size();
    for (const Fields& member : tool.objects("tools", max_tools))
      add_function(member, space, tools, request, names);
    // A chat has no place for what describes a group of tools, so the group's first tool carries it.
    if (const auto purpose = tool.text("description"); purpose && first < tools.size()) {
      Json& description = tools[first]["function"]["description"];
      description =
          fmt::format("About {}: {}\n{}", space, *purpose, description.get_ref<const std::string&>());
    }
  }
  return tools;
}

Json translate_named_function(const Fields& choice) {
  if (const std::string_view type = choice.required_text("type"); type != "function")
    throw only_supports(choice.path_of("type"), "function is", type);
  return {{"type", "function"}, {"function", {{"name", qualified_name(choice)}}}};
}

void translate_function_choice(const Fields& body, Json& changes, FieldNames& names) {
  if (const Json* choice = body.find("tool_choice"); choice == nullptr || choice->is_string()) return;
  const Fields choice = body.required_object("tool_choice");
  if (choice.text("type") != "allowed_tools") {
    changes["tool_choice"] = translate_named_function(choice);
    return names.add("tool_choice.function", "tool_choice");
  }
  Json allowed = Json::array();
  for (const Fields& tool : choice.objects("tools", max_tools)) {
    names.add(fmt::format("tool_choice.allowed_tools.tools[{}].function", allowed.size()), tool.path());
    allowed.push_back(translate_named_function(tool));
  }
  changes["tool_choice"] = {{"type", "allowed_tools"},
                            {"allowed_tools", {{"mode", choice.required_text("mode")}, {"tools", allowed}}}};
  names.add("tool_choice.allowed_tools", "tool_choice");
}

void translate_output_settings(const Fields& body, Json& changes, FieldNames& names) {
  if (const auto text = body.object("text"); text && text->object("format")) {
    const Fields format = text->required_object("format");
    if (format.text("type") == "json_schema") format.required_object("schema");
    changes["response_format"] = format.json();
    names.add("response_format", "text.format");
  }
  if (const auto tokens = body.integer("max_output_tokens", 1, INT_MAX))
    changes["max_completion_tokens"] = *tokens;
  const Json* include = body.list("include");
  const bool includes_logprobs =
      include != nullptr && std::count(include->begin(), include->end(), "message.output_text.logprobs") > 0;
  changes["logprobs"] = includes_logprobs || body.integer("top_logprobs", 0, INT_MAX) > 0;
  if (const auto caching = body.object("prompt_cache_options");
      caching && caching->boolean("prewarm") == true)
    throw unsupported_field(caching->path_of("prewarm"), "leave it out");
}

}  // namespace

References references_in(const Fields& body) {
  References references{.previous_response = std::string(body.text("previous_response_id").value_or(""))};
  for (const Fields& item : input_items_of(body)) {
    if (is_item_reference(item))
      references.with_items.try_emplace(response_of_item(item.required_text("id")), item.path_of("id"));
    if (references.with_items.size() > max_referred_responses)
      throw invalid_field("input",
                          fmt::format("may refer to the items of {} responses", max_referred_responses));
  }
  return references;
}

ResponsesRequest translate_responses_request(Json& body, const Json& conversation, const Json& outputs,
                                             const ChatTraits& traits, FieldNames& names) {
  static const Json unsupported = Json::parse(lacking_in_responses);
  const Fields fields(body);
  refuse_unless_neutral(unsupported, fields);
  // "auto" changes nothing while the input fits.
  if (const auto truncation = fields.text("truncation");
      truncation && truncation != "disabled" && truncation != "auto")
    throw invalid_field("truncation", "must be disabled or auto");

  ResponsesRequest request{.stores = fields.boolean("store").value_or(true)};
  names.add("messages", "input");
  const Json input = read_input(fields, outputs);
  // Without this, SGLang's behaviour would give a last message of the assistant's to the user.
  Json changes = {{"add_generation_prompt", fields.boolean("add_generation_prompt").value_or(true)}};
  Json messages = read_items(fields, conversation, input, traits);
  changes["tools"] = translate_functions(fields, request, names);
  translate_function_choice(fields, changes, names);
  translate_output_settings(fields, changes, names);
  echo_settings(fields, request);
  if (request.stores) request.input_items = without_brackets(input.dump());
  rewrite_as_chat(body, {"input", "instructions"}, std::move(changes), std::move(messages));
  return request;
}

}  // namespace baton::http
