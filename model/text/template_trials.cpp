#include "model/text/template_trials.hpp"

#include "model/text/message_values.hpp"
#include "model/text/template_error.hpp"

namespace baton::model {
namespace {

using jinja::List;
using jinja::message;
using jinja::object;
using jinja::Value;

// Digits, since a template may change the case of a name.
constexpr const char* trial_tool = "_730419";
constexpr const char* trial_text = "trial_text";

Value trial_tools() {
  const Value key = object({{"type", Value("string")}, {"description", Value("A key.")}});
  const Value parameters = object({{"type", Value("object")},
                                   {"properties", object({{"key", key}})},
                                   {"required", Value(List{Value("key")})}});
  const Value function =
      object({{"name", Value(trial_tool)}, {"description", Value("A tool.")}, {"parameters", parameters}});
  return Value(List{object({{"type", Value("function")}, {"function", function}})});
}

Value trial_exchange() {
  const Value id("123456789");  // Mistral's templates insist on nine characters.
  const Value function =
      object({{"name", Value(trial_tool)}, {"arguments", object({{"key", Value(trial_text)}})}});
  const Value call = object({{"id", id}, {"type", Value("function")}, {"function", function}});
  return Value(List{
      message("user", "question"),
      object({{"role", Value("assistant")}, {"tool_calls", Value(List{call})}}),
      with_member(message("tool", "result"), "tool_call_id", id),
  });
}

// Empty if the template refuses.
std::string try_with_tools(const Render& render, const Value& messages) {
  const Value variables =
      object({{"messages", messages}, {"tools", trial_tools()}, {"add_generation_prompt", Value(true)}});
  try {
    return render(variables.entries());
  } catch (const TemplateError&) {
    return {};
  }
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

CallStyle find_call_style(const Render& render) {
  for (const CallStyle style : {CallStyle{false, false}, {false, true}, {true, false}, {true, true}}) {
    const std::string prompt = try_with_tools(render, restyle_calls(trial_exchange(), style));
    // An object that is printed as it is comes out in Python's spelling, which is not JSON.
    if (contains(prompt, trial_text) && !contains(prompt, "{'key': ")) return style;
  }
  return {.is_in_content = true};
}

bool shows_tools(const Render& render) {
  return contains(try_with_tools(render, Value(List{message("user", "question")})), trial_tool);
}

bool shows_system_text(const Render& render) {
  const Value messages(List{message("system", trial_text), message("user", "question")});
  return contains(try_with_tools(render, messages), trial_text);
}

}  // namespace baton::model
