#include "actors/gateway/api/conversation.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "actors/gateway/api/messages.hpp"
#include "actors/gateway/api/tools.hpp"
#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr std::array<std::string_view, 7> efforts = {"none", "minimal", "low", "medium",
                                                     "high", "xhigh",   "max"};

// Qwen's templates know the switch by the first name, and DeepSeek's by the second.
void switch_reasoning(Json& variables, bool on, const std::string& field, const LoadedModel& model) {
  if (on && !model.can_reason) throw unsupported_field(field, "this model does not reason");
  variables["enable_thinking"] = on;
  variables["thinking"] = on;
}

void read_effort(const Fields& fields, const std::string& key, Json& variables, const LoadedModel& model) {
  const auto effort = fields.text(key);
  if (!effort) return;
  if (std::ranges::count(efforts, *effort) == 0) {
    throw invalid_field(fields.path_of(key), "must be none, minimal, low, medium, high, xhigh or max");
  }
  switch_reasoning(variables, effort != "none", fields.path_of(key), model);
  if (effort != "none") variables["reasoning_effort"] = *effort;
}

Json read_switches(const Fields& body, const LoadedModel& model) {
  Json variables = Json::object();
  read_effort(body, "reasoning_effort", variables, model);
  for (const char* field : {"reasoning", "thinking"}) {
    const auto settings = body.object(field);
    if (!settings) continue;
    read_effort(*settings, "effort", variables, model);
    if (const auto type = settings->text("type"))
      switch_reasoning(variables, type != "disabled", field, model);
    if (const auto enabled = settings->boolean("enabled"))
      switch_reasoning(variables, *enabled, field, model);
  }
  const auto arguments = body.object("chat_template_kwargs");
  if (!arguments) return variables;
  for (const char* reserved : {"messages", "add_generation_prompt", "tools"}) {
    if (arguments->find(reserved) != nullptr) {
      throw invalid_field(arguments->path_of(reserved), "may not be set");
    }
  }
  if (arguments->find("enable_thinking") != nullptr) variables.erase("thinking");
  if (arguments->find("thinking") != nullptr) variables.erase("enable_thinking");
  variables.update(arguments->json());
  return variables;
}

// The start of the reply, where the client has written it.
std::string take_beginning(const Fields& body, Json& messages) {
  if (!body.boolean("continue_final_message").value_or(false)) return {};
  if (messages.size() < 2 || messages.back()["role"] != "assistant") {
    throw invalid_field("continue_final_message", "needs messages that end with the assistant's reply");
  }
  std::string beginning = messages.back()["content"];
  messages.erase(messages.size() - 1);
  return beginning;
}

std::string render(const model::ChatTemplate& chat_template, const Json& variables) {
  try {
    return chat_template.render(variables);
  } catch (const model::TemplateError& error) {
    throw invalid_field("messages", "does not suit the model's chat template: " + excerpt(error.what()));
  }
}

}  // namespace

Conversation read_conversation(const Fields& body, const LoadedModel& model) {
  if (!model.chat_template) {
    throw ApiError(400, "no_chat_template", "This model has no chat template. Use /v1/completions.");
  }
  model::Expectation expectation = read_tools(body);
  expectation.dialect = model.dialect.tools;
  Json messages = read_messages(body, model.served.context_length);
  const std::string beginning = take_beginning(body, messages);

  Json variables = read_switches(body, model);
  variables["add_generation_prompt"] = body.boolean("add_generation_prompt").value_or(true) ||
                                       body.boolean("continue_final_message").value_or(false);
  variables["messages"] = std::move(messages);
  if (!expectation.tools.empty()) variables["tools"] = *body.find("tools");

  std::string prompt = render(*model.chat_template, variables) + beginning;
  expectation.reasoning = model::reasoning_after(prompt, model.dialect);
  return {std::move(prompt), std::move(expectation)};
}

}  // namespace baton::http
