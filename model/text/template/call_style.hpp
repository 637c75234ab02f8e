// Rewrites a conversation's earlier tool calls into the form that a chat template expects. Templates disagree
// on that form. DeepSeek-V3's templates want the arguments as a string, and the first of them show a call
// only if its message's content is None. Qwen's and Llama's want an object, and some fail on None. SmolLM2's
// has no tool calls at all.
#pragma once

#include <string>

#include "model/text/template/jinja/value.hpp"

namespace baton::model {

struct CallStyle {
  bool arguments_are_text = false;
  bool empty_content_is_none = false;
  // Calls go into the assistant's text and results into a user's, as Qwen's template would write them.
  bool is_in_content = false;
  // Arguments that are not a JSON object, as in a call that was cut short, come as text. If this is false,
  // the template gets the object {"arguments": TEXT} instead.
  bool takes_text_too = false;
  bool has_one_call_a_message = false;  // Llama 3's templates refuse a second, and gpt-oss's leaves it out.
  // gpt-oss's template refuses a message with calls that has both. The content then joins the reasoning.
  bool takes_content_or_reasoning = false;
  bool has_short_ids = false;  // Mistral's templates insist on ids of nine characters.
};

// Changes only tool results and the messages that have tool calls.
jinja::Value restyle_calls(const jinja::Value& messages, CallStyle style);

// Makes one message of the system messages that a conversation starts with.
jinja::Value with_one_system_message(const jinja::Value& messages);
// Gives an empty description to each tool that has none.
jinja::Value with_descriptions(const jinja::Value& tools);

// Adds a paragraph to the leading system messages, or puts a new system message first.
jinja::Value with_system_text(const jinja::Value& messages, const std::string& text);
// Like with_system_text(), for a template that has no system role.
jinja::Value with_opening_text(const jinja::Value& messages, const std::string& text);

}  // namespace baton::model
