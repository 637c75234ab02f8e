#include "actors/front/gateway/api/conversation.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/chat_messages.hpp"
#include "actors/front/gateway/api/options.hpp"
#include "actors/front/gateway/api/tools.hpp"
#include "actors/front/gateway/http/api_error.hpp"
#include "model/text/template/continuation.hpp"

namespace baton::http {
namespace {

constexpr std::array<std::string_view, 7> efforts = {"none", "minimal", "low", "medium",
                                                     "high", "xhigh",   "max"};

// Qwen's templates call the switch enable_thinking, and DeepSeek's call it thinking. The template of a model
// that does not reason reads neither.
void switch_reasoning(Json& variables, bool on) {
  variables["enable_thinking"] = on;
  variables["thinking"] = on;
}

void read_effort(const Fields& fields, const std::string& key, Json& variables) {
  const auto effort = fields.text(key);
  if (!effort) return;
  if (std::ranges::count(efforts, *effort) == 0) {
    throw invalid_field(fields.path_of(key), "must be none, minimal, low, medium, high, xhigh or max");
  }
  switch_reasoning(variables, effort != "none");
  if (effort != "none") variables["reasoning_effort"] = *effort;
}

// Whether the variables turn reasoning on, by any of the names that templates use. Nullopt if they do not
// say.
std::optional<bool> reasons_by(const Fields& variables) {
  for (const char* name : {"enable_thinking", "thinking"}) {
    if (const Json* value = variables.find(name)) return *value != false && *value != 0;
  }
  if (const Json* mode = variables.find("thinking_mode")) return *mode == "thinking";
  return std::nullopt;
}

// Merges `later` into `variables`. If `later` switches reasoning on or off, the earlier switches with other
// names are changed to agree.
void overrule(Json& variables, const Json& later) {
  if (const std::optional<bool> on = reasons_by(Fields(later))) {
    for (const char* name : {"enable_thinking", "thinking"}) {
      if (variables.contains(name)) variables[name] = *on;
    }
    if (variables.contains("thinking_mode")) variables["thinking_mode"] = *on ? "thinking" : "chat";
  }
  for (const auto& item : later.items()) {
    if (!item.value().is_null() || !variables.contains(item.key())) variables[item.key()] = item.value();
  }
}

Json read_switches(const Fields& body) {
  Json variables = Json::object();
  read_effort(body, "reasoning_effort", variables);
  for (const char* field : {"reasoning", "thinking"}) {
    const auto settings = body.object(field);
    if (!settings) continue;
    read_effort(*settings, "effort", variables);
    if (const auto type = settings->text("type")) switch_reasoning(variables, type != "disabled");
    if (const auto enabled = settings->boolean("enabled")) switch_reasoning(variables, *enabled);
  }
  return variables;
}

// gpt-oss always reasons. It knows the efforts low, medium and high, and its template would pass on any
// other. Its reasoning has no closing token of its own that could be forced, so a budget chooses an effort.
void fit_effort_to_harmony(const Fields& body, Json& switches) {
  if (const auto budget = read_reasoning_budget(body); budget && !switches.contains("reasoning_effort"))
    switches["reasoning_effort"] = budget < 4096 ? "low" : budget < 16384 ? "medium" : "high";
  const std::string effort = switches.value("reasoning_effort", "");
  if (effort == "minimal" || !switches.value("enable_thinking", true)) {
    switches["reasoning_effort"] = "low";
  } else if (effort == "xhigh" || effort == "max") {
    switches["reasoning_effort"] = "high";
  }
}

Json read_variables(const Fields& body, const LoadedModel& model) {
  Json variables = Json::parse(model.served.chat_template_kwargs);
  Json switches = read_switches(body);
  if (model.dialect.reasoning == model::ReasoningDialect::harmony) fit_effort_to_harmony(body, switches);
  overrule(variables, switches);
  if (const auto arguments = body.object("chat_template_kwargs")) {
    for (const char* reserved : {"messages", "add_generation_prompt", "tools", "chat_template"}) {
      if (arguments->find(reserved) != nullptr)
        throw invalid_field(arguments->path_of(reserved), "may not be set");
    }
    overrule(variables, arguments->json());
  }
  return variables;
}

// The field of the last message that the reply continues. Empty if the reply is a new message.
std::string read_continued_field(const Fields& body, const Json& messages) {
  const Json* value = body.find("continue_final_message");
  if (value == nullptr || *value == false) return {};
  if (*value != true && *value != "content" && *value != "reasoning_content") {
    throw invalid_field("continue_final_message", "must be true, false, 'content' or 'reasoning_content'");
  }
  if (messages.back()["role"] != "assistant") {
    throw invalid_field("continue_final_message", "needs messages that end with the assistant's reply");
  }
  return *value == true ? "content" : value->get<std::string>();
}

// SGLang takes DeepSeek-V4's `task` as a top-level field, and applies it to the user's last message.
void read_task(const Fields& body, const model::ChatTemplate& chat_template, Json& messages) {
  const auto task = body.text("task");
  if (!task) return;
  if (!chat_template.mentions("<｜action｜>")) throw unsupported_field("task", "this model has no tasks");
  const auto last = std::find_if(messages.rbegin(), messages.rend(),
                                 [](const Json& message) { return message["role"] == "user"; });
  if (last == messages.rend()) throw invalid_field("task", "needs a message of the user's");
  (*last)["task"] = *task;
}

// If the last message is the assistant's and is not to be continued, SGLang treats it as a user message.
void give_last_word_to_user(const Fields& body, Json& last) {
  const bool is_plain = !last.contains("reasoning_content") && !last.contains("tool_calls");
  if (last["role"] == "assistant" && is_plain && body.find("add_generation_prompt") == nullptr)
    last["role"] = "user";
}

std::string render(const model::ChatTemplate& chat_template, Json variables, const std::string& continued) {
  try {
    if (continued.empty()) return chat_template.render(variables);
    return model::render_to_continue(chat_template, std::move(variables), continued);
  } catch (const model::TemplateError& error) {
    throw invalid_field("messages", "does not suit the model's chat template: " + excerpt(error.what()));
  }
}

}  // namespace

void check_template_arguments(const LoadedModel& model) {
  const auto failure_with = [&](const std::string& arguments) -> std::optional<std::string> {
    Json variables = Json::parse(arguments);
    variables["add_generation_prompt"] = true;
    variables["messages"] = Json::parse(R"([{"role": "user", "content": "Hello"}])");
    try {
      model.chat_template->render(variables);
      return std::nullopt;
    } catch (const model::TemplateError& error) {
      return error.what();
    }
  };
  const auto failure = failure_with(model.served.chat_template_kwargs);
  if (!failure || failure_with("{}")) return;
  throw std::runtime_error("model.chat_template_kwargs does not suit the chat template: " +
                           excerpt(*failure));
}

// A system message keeps its place if the prompt ends after it just as it would after the user's message.
ChatTraits find_chat_traits(const LoadedModel& model) {
  Json variables = Json::parse(model.served.chat_template_kwargs);
  ChatTraits traits{.has_reasoning_switch = reasons_by(Fields(variables)).has_value()};
  variables["add_generation_prompt"] = true;
  const auto prompt_after = [&](const char* role, const std::string& text) {
    variables["messages"].push_back({{"role", role}, {"content", text}});
    const std::string prompt = model.chat_template->render(variables);
    const std::size_t at = prompt.find(text);
    return at == std::string::npos ? "" : prompt.substr(at + text.size());
  };
  variables["messages"] = Json::parse(R"([{"role": "system", "content": "First rule"}])");
  try {
    const std::string ending = prompt_after("user", "A question");
    traits.keeps_later_system = prompt_after("system", "Second rule") == ending;
  } catch (const model::TemplateError&) {
    traits.keeps_later_system = false;
  }
  return traits;
}

Conversation read_conversation(const Fields& body, const LoadedModel& model) {
  if (!model.chat_template) {
    throw ApiError(400, "no_chat_template", "This model has no chat template. Use /v1/completions.");
  }
  model::Expectation expectation = read_tools(body, model.dialect.tools);
  expectation.follows_schemas = model.chat_template->teaches_calls();
  Json messages = read_messages(body, model);
  read_task(body, *model.chat_template, messages);
  const std::string continued = read_continued_field(body, messages);
  const std::string beginning = continued.empty() ? "" : messages.back().value(continued, "");
  if (continued.empty() && model.served.sglang_compatible) give_last_word_to_user(body, messages.back());

  Json variables = read_variables(body, model);
  variables["add_generation_prompt"] = body.boolean("add_generation_prompt").value_or(true);
  variables["messages"] = std::move(messages);
  if (!expectation.tools.empty()) variables["tools"] = *body.find("tools");

  std::string prompt = render(*model.chat_template, std::move(variables), continued);
  expectation.reasoning_dialect = model.dialect.reasoning;
  expectation.reasoning = model::reasoning_after(prompt, beginning, model.dialect);
  expectation.continues_message = !beginning.empty();
  return {std::move(prompt), std::move(expectation), !continued.empty()};
}

}  // namespace baton::http
