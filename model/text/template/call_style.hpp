// Templates disagree on the form of an earlier tool call. DeepSeek-V3's join the arguments to a string, and
// the first of them show a call only if its message's content is none. Qwen's and Llama's want an object, and
// some fail on none. SmolLM2's knows of no calls. A request has one form, so each template is given its own.
#pragma once

#include <string>

#include "model/text/template/jinja/value.hpp"

namespace baton::model {

struct CallStyle {
  bool arguments_are_text = false;
  bool empty_content_is_none = false;
  // Calls go into the assistant's text and results into a user's, as Qwen's template would write them.
  bool is_in_content = false;
  // Arguments that are no JSON object, as in a call that was cut short, come as text. A template that cannot
  // take text gets the object {"arguments": TEXT}.
  bool takes_text_too = false;
  bool has_one_call_a_message = false;  // Llama 3's refuse more.
  bool has_short_ids = false;           // Mistral's insist on nine characters.
};

// Changes only tool results and the messages that have tool calls.
jinja::Value restyle_calls(const jinja::Value& messages, CallStyle style);

// Adds a paragraph to the system messages that come first, or starts the messages with one.
jinja::Value with_system_text(const jinja::Value& messages, const std::string& text);
// For a template that has no system role.
jinja::Value with_opening_text(const jinja::Value& messages, const std::string& text);

}  // namespace baton::model
