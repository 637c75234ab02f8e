#include "model/text/call_style.hpp"

#include <initializer_list>
#include <utility>

#include "model/text/jinja/printing.hpp"
#include "model/text/template_error.hpp"

namespace baton::model {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Type;
using jinja::Value;

constexpr const char* trial_tool = "trial_tool";
constexpr const char* trial_argument = "trial_argument";

Value object(std::initializer_list<std::pair<const char*, Value>> members) {
  Dict entries;
  for (const auto& [key, value] : members) entries.emplace_back(Value(key), value);
  return Value(std::move(entries));
}

// None if there is no such member, or no object.
Value member(const Value& holder, std::string_view key) {
  const Value* found = holder.is(Type::dict) ? jinja::find_entry(holder.entries(), key) : nullptr;
  return found == nullptr ? Value() : *found;
}

Value with_member(const Value& holder, std::string_view key, Value value) {
  Dict entries = holder.entries();
  jinja::set_entry(entries, Value(key), std::move(value));
  return Value(std::move(entries));
}

Value with_text_arguments(const Value& call) {
  const Value function = member(call, "function");
  const Value arguments = member(function, "arguments");
  if (!arguments.is(Type::dict)) return call;
  return with_member(call, "function",
                     with_member(function, "arguments", Value(to_json_text(arguments, {}))));
}

Value restyle_message(Value message, CallStyle style) {
  const Value calls = member(message, "tool_calls");
  if (!calls.is(Type::list) || !calls.is_true()) return message;
  if (!member(message, "content").is_true()) {
    message = with_member(message, "content", style.empty_content_is_none ? Value() : Value(""));
  }
  if (!style.arguments_are_text) return message;
  List restyled;
  for (const Value& call : calls.items()) restyled.push_back(with_text_arguments(call));
  return with_member(message, "tool_calls", Value(std::move(restyled)));
}

Value trial_question() {
  return object({{"role", Value("user")}, {"content", Value("question")}});
}

Value trial_exchange() {
  const Value id("123456789");  // Mistral's templates insist on nine characters.
  const Value function =
      object({{"name", Value(trial_tool)}, {"arguments", object({{"key", Value(trial_argument)}})}});
  const Value call = object({{"id", id}, {"type", Value("function")}, {"function", function}});
  return Value(List{
      trial_question(),
      object({{"role", Value("assistant")}, {"tool_calls", Value(List{call})}}),
      object({{"role", Value("tool")}, {"tool_call_id", id}, {"content", Value("result")}}),
  });
}

// Empty if the template refuses.
std::string try_with_tools(const Render& render, const Value& messages) {
  const Value key = object({{"type", Value("string")}, {"description", Value("A key.")}});
  const Value parameters = object({{"type", Value("object")},
                                   {"properties", object({{"key", key}})},
                                   {"required", Value(List{Value("key")})}});
  const Value function =
      object({{"name", Value(trial_tool)}, {"description", Value("A tool.")}, {"parameters", parameters}});
  const Value tools(List{object({{"type", Value("function")}, {"function", function}})});
  try {
    return render(
        object({{"messages", messages}, {"tools", tools}, {"add_generation_prompt", Value(true)}}).entries());
  } catch (const TemplateError&) {
    return {};
  }
}

}  // namespace

CallStyle find_call_style(const Render& render) {
  for (const CallStyle style : {CallStyle{false, false}, {false, true}, {true, false}, {true, true}}) {
    const std::string prompt = try_with_tools(render, restyle_calls(trial_exchange(), style));
    // An object that is printed as it is comes out in Python's spelling, which is not JSON.
    const bool is_python = prompt.find(std::string("{'key': '") + trial_argument) != std::string::npos;
    if (prompt.find(trial_argument) != std::string::npos && !is_python) return style;
  }
  return {};
}

bool shows_tools(const Render& render) {
  return try_with_tools(render, Value(List{trial_question()})).find(trial_tool) != std::string::npos;
}

Value restyle_calls(const Value& messages, CallStyle style) {
  if (!messages.is(Type::list)) return messages;
  List restyled;
  for (const Value& message : messages.items()) restyled.push_back(restyle_message(message, style));
  return Value(std::move(restyled));
}

}  // namespace baton::model
