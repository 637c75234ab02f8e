// Chooses a model's tool call parser and reasoning parser. A dialect is how a family of models marks the
// reasoning and the tool calls in its replies.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/sampling/logits_options.hpp"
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
  glm,
  gemma4,
  harmony
};

enum class ReasoningDialect : std::uint8_t { none, think, gemma4, harmony };

// Harmony's messages hold both the reasoning and the calls. So if `tools` is harmony, `reasoning` is too, and
// if `reasoning` is harmony, `tools` is harmony or none.
struct Dialect {
  ToolDialect tools = ToolDialect::none;
  ReasoningDialect reasoning = ReasoningDialect::none;
  bool separates_reasoning = true;  // False if harmony is read only for its calls.
};

// The parsers are named as in the config, where "auto" goes by the markers in the template. Throws
// if the two parsers cannot work together.
Dialect choose_dialect(const ChatTemplate& chat_template, std::string_view tool_call_parser,
                       std::string_view reasoning_parser);

// Whether a reply starts inside its reasoning, given how the prompt ends.
enum class Reasoning : std::uint8_t {
  over,      // The prompt has closed the reasoning, or the model does not reason.
  may_open,  // The reply may open its reasoning. In harmony, the reply starts in a message's header.
  open,      // The prompt has opened the reasoning.
};

Reasoning reasoning_after(std::string_view prompt, const Dialect& dialect);
// For a prompt that ends with the `content` of a message that the reply continues.
Reasoning reasoning_after(std::string_view prompt, std::string_view content, const Dialect& dialect);

// A budget for a reply that starts as `reasoning` says. Nothing if the reply does not reason, or unless one
// token opens the model's reasoning and one closes it.
std::optional<ReasoningBudget> reasoning_budget_for(int tokens, Reasoning reasoning,
                                                    const Tokenizer& tokenizer, const Dialect& dialect);

// The special tokens that the reasoning parser must see, even where the detokenizer skips special tokens.
std::vector<Token> special_markers(const Tokenizer& tokenizer, const Dialect& dialect);

}  // namespace baton::model
