#include "model/text/template/template_trials.hpp"

#include "model/text/template/jinja/template_error.hpp"
#include "model/text/template/message_values.hpp"

namespace baton::model {
namespace {

using jinja::List;
using jinja::message;
using jinja::object;
using jinja::Value;

// Digits, since a template may change the case of a name.
constexpr const char* trial_tool = "_730419";
constexpr const char* trial_text = "trial_text";

Value trial_tools(const Value& description = Value("A tool.")) {
  const Value key = object({{"type", Value("string")}, {"description", Value("A key.")}});
  const Value parameters = object({{"type", Value("object")},
                                   {"properties", object({{"key", key}})},
                                   {"required", Value(List{Value("key")})}});
  const Value function =
      object({{"name", Value(trial_tool)}, {"description", description}, {"parameters", parameters}});
  return Value(List{object({{"type", Value("function")}, {"function", function}})});
}

struct TrialExchange {
  Value arguments = object({{"key", Value(trial_text)}});
  std::vector<const char*> ids{"123456789"};  // One for each call.
  bool has_content_and_reasoning = false;

  Value messages() const {
    const Value function = object({{"name", Value(trial_tool)}, {"arguments", arguments}});
    List calls;
    for (const char* id : ids) {
      calls.push_back(object({{"id", Value(id)}, {"type", Value("function")}, {"function", function}}));
    }
    Value reply = object({{"role", Value("assistant")}, {"tool_calls", Value(calls)}});
    if (has_content_and_reasoning)
      reply = with_member(with_member(reply, "content", Value("text")), "thinking", Value("thought"));
    List all{message("user", "question"), reply};
    for (const char* id : ids)
      all.push_back(with_member(message("tool", "result"), "tool_call_id", Value(id)));
    return Value(std::move(all));
  }
};

// Empty if the template refuses.
std::string try_with_tools(const Render& render, const Value& messages, const Value& tools = trial_tools()) {
  const Value variables =
      object({{"messages", messages}, {"tools", tools}, {"add_generation_prompt", Value(true)}});
  try {
    return render(variables.entries());
  } catch (const TemplateError&) {
    return {};
  }
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

CallStyle with_quirks(const Render& render, CallStyle style) {
  const auto prompt_of = [&](const TrialExchange& exchange) {
    return try_with_tools(render, restyle_calls(exchange.messages(), style));
  };
  style.has_short_ids = prompt_of({.ids = {"call_0123456789"}}).empty();
  const std::string two_calls = prompt_of({.ids = {"123456789", "987654321"}});
  style.has_one_call_a_message = two_calls.find(trial_text) == two_calls.rfind(trial_text);
  style.takes_content_or_reasoning = prompt_of({.has_content_and_reasoning = true}).empty();
  style.takes_text_too = true;  // Set for the trial, whose result then decides it.
  style.takes_text_too = contains(prompt_of({.arguments = Value(trial_text)}), trial_text);
  return style;
}

}  // namespace

CallStyle find_call_style(const Render& render) {
  for (const CallStyle style : {CallStyle{false, false}, {false, true}, {true, false}, {true, true}}) {
    const std::string prompt = try_with_tools(render, restyle_calls(TrialExchange().messages(), style));
    // An object that is printed as it is comes out in Python's spelling, which is not JSON.
    if (contains(prompt, trial_text) && !contains(prompt, "{'key': ")) return with_quirks(render, style);
  }
  return {.is_in_content = true};
}

std::optional<std::string> find_part_separator(const Render& render) {
  const auto part = [](const char* text) { return object({{"type", Value("text")}, {"text", Value(text)}}); };
  const Value parts(List{part("first_part"), part("second_part")});
  const std::string prompt =
      try_with_tools(render, Value(List{with_member(message("user", ""), "content", parts)}));
  const std::size_t first = prompt.find("first_part");
  const std::size_t second = prompt.find("second_part", first);
  if (second == std::string::npos || contains(prompt, "'first_part'")) return std::nullopt;
  const std::size_t start = first + std::string_view("first_part").size();
  return prompt.substr(start, second - start);
}

bool shows_tools(const Render& render) {
  return contains(try_with_tools(render, Value(List{message("user", "question")})), trial_tool);
}

bool needs_tool_descriptions(const Render& render) {
  const Value messages(List{message("user", "question")});
  return shows_tools(render) &&
         try_with_tools(render, messages, trial_tools(/*description=*/Value())).empty();
}

bool takes_one_system_message(const Render& render) {
  const Value messages(
      List{message("system", "rules"), message("system", trial_text), message("user", "question")});
  return shows_system_text(render) && !contains(try_with_tools(render, messages), trial_text);
}

bool shows_system_text(const Render& render) {
  const Value messages(List{message("system", trial_text), message("user", "question")});
  return contains(try_with_tools(render, messages), trial_text);
}

}  // namespace baton::model
