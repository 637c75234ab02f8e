// Chooses a model's tool call parser and reasoning parser. A dialect is how a family of models marks the
// reasoning and the tool calls in its replies.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/text/template/chat_template.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

enum class ToolDialect : std::uint8_t {
  none,
  qwen,
  llama3,
  deepseek_v3,
  deepseek_v31,
  deepseek_v4,
  deepseek_v32,
  qwen3_coder,
  glm
};

struct Dialect {
  ToolDialect tools = ToolDialect::none;
  bool thinks = false;  // It may reason between <think> and </think>.
};

// The parsers are named as in the config, where "auto" goes by the markers in the template.
Dialect choose_dialect(const ChatTemplate& chat_template, std::string_view tool_call_parser,
                       std::string_view reasoning_parser);

// Whether a reply starts inside its reasoning, given how the prompt ends.
enum class Reasoning : std::uint8_t {
  over,      // The prompt has closed the reasoning, or the model does not reason.
  may_open,  // The reply may start with <think>.
  open,      // The prompt has opened the reasoning.
};

Reasoning reasoning_after(std::string_view prompt, const Dialect& dialect);
// For a prompt that ends with the `content` of a message that the reply continues.
Reasoning reasoning_after(std::string_view prompt, std::string_view content, const Dialect& dialect);

// Whether a detokenizer that skips special tokens would hide <think> or </think> from the parser.
bool has_special_markers(const Tokenizer& tokenizer, const Dialect& dialect);

}  // namespace baton::model
