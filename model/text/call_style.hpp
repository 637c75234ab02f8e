// Templates disagree on the form of an earlier tool call. DeepSeek-V3's join the arguments to a string, and
// the first of them show a call only if its message's content is none. Qwen's and Llama's want an object, and
// some fail on none. A request has one form, so each template is tried at load, and then given its own.
#pragma once

#include <functional>
#include <string>

#include "model/text/jinja/value.hpp"

namespace baton::model {

struct CallStyle {
  bool arguments_are_text = false;
  bool empty_content_is_none = false;
};

// Renders the variables, or throws TemplateError.
using Render = std::function<std::string(jinja::Dict)>;

// The first style in which a call's arguments reach the prompt.
CallStyle find_call_style(const Render& render);
// Whether the names of the tools reach the prompt.
bool shows_tools(const Render& render);

// Changes only the messages that have tool calls.
jinja::Value restyle_calls(const jinja::Value& messages, CallStyle style);

}  // namespace baton::model
