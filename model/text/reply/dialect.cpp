#include "model/text/reply/dialect.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <string>

#include "model/text/reply/markers.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {
namespace {

bool is_harmony(const ChatTemplate& chat_template) {
  return chat_template.mentions("<|channel|>final") && chat_template.mentions(harmony::message);
}

ToolDialect detect_tools(const ChatTemplate& chat_template) {
  if (is_harmony(chat_template)) return ToolDialect::harmony;
  if (chat_template.mentions(gemma4_markers.call_open)) return ToolDialect::gemma4;
  // DSML's tags are often put together from this token.
  if (chat_template.mentions("｜DSML｜")) {
    const bool is_v32 = chat_template.mentions("function_calls");
    return is_v32 ? ToolDialect::deepseek_v32 : ToolDialect::deepseek_v4;
  }
  if (chat_template.mentions(deepseek_v3_markers.call_open)) {
    const bool has_fence = chat_template.mentions(deepseek_v3_markers.fence_open);
    return has_fence ? ToolDialect::deepseek_v3 : ToolDialect::deepseek_v31;
  }
  if (chat_template.mentions(qwen_markers.call_open)) {
    // Qwen3-Coder and GLM put XML between the same markers.
    if (chat_template.mentions(qwen3_coder_markers.call_open)) return ToolDialect::qwen3_coder;
    return chat_template.mentions(glm_markers.key_open) ? ToolDialect::glm : ToolDialect::qwen;
  }
  const bool is_llama3 = chat_template.mentions("<|start_header_id|>") && chat_template.mentions("ipython");
  return is_llama3 ? ToolDialect::llama3 : ToolDialect::none;
}

ToolDialect choose_tools(const ChatTemplate& chat_template, std::string_view parser) {
  if (parser == "auto") return detect_tools(chat_template);
  if (parser == "none") return ToolDialect::none;
  if (parser == "qwen") return ToolDialect::qwen;
  if (parser == "llama3") return ToolDialect::llama3;
  if (parser == "deepseekv3") return ToolDialect::deepseek_v3;
  if (parser == "deepseekv31") return ToolDialect::deepseek_v31;
  if (parser == "deepseekv32") return ToolDialect::deepseek_v32;
  if (parser == "deepseekv4") return ToolDialect::deepseek_v4;
  if (parser == "qwen3_coder") return ToolDialect::qwen3_coder;
  if (parser == "glm") return ToolDialect::glm;
  if (parser == "gemma4") return ToolDialect::gemma4;
  if (parser == "gpt-oss") return ToolDialect::harmony;
  throw std::invalid_argument("no tool call parser is named " + std::string(parser));
}

ReasoningDialect detect_reasoning(const ChatTemplate& chat_template) {
  if (is_harmony(chat_template)) return ReasoningDialect::harmony;
  if (chat_template.mentions(gemma4_channel_open)) return ReasoningDialect::gemma4;
  const bool thinks =
      chat_template.mentions(think_markers.open) || chat_template.mentions(think_markers.close);
  return thinks ? ReasoningDialect::think : ReasoningDialect::none;
}

ReasoningDialect choose_reasoning(const ChatTemplate& chat_template, std::string_view parser) {
  if (parser == "auto") return detect_reasoning(chat_template);
  if (parser == "none") return ReasoningDialect::none;
  if (parser == "think") return ReasoningDialect::think;
  if (parser == "gemma4") return ReasoningDialect::gemma4;
  if (parser == "gpt-oss") return ReasoningDialect::harmony;
  throw std::invalid_argument("no reasoning parser is named " + std::string(parser));
}

// Goes by the prompt's last message, which the reply continues unless that message has ended.
Reasoning harmony_reasoning_after(std::string_view prompt) {
  const std::size_t start = prompt.rfind(harmony::start);
  if (start == std::string_view::npos) return Reasoning::may_open;
  const std::string_view last = prompt.substr(start);
  const auto has = [&](std::string_view marker) { return last.find(marker) != std::string_view::npos; };
  if (!has(harmony::message) || has(harmony::end) || has(harmony::end_of_reply) || has(harmony::end_of_call))
    return Reasoning::may_open;
  return has(harmony::analysis_header) ? Reasoning::open : Reasoning::over;
}

Markers reasoning_markers_of(ReasoningDialect dialect) {
  if (dialect == ReasoningDialect::harmony) return {harmony::markers.begin(), harmony::markers.end()};
  if (dialect == ReasoningDialect::gemma4) return {gemma4_channel_open, gemma4_thought_markers.close};
  if (dialect == ReasoningDialect::think) return {think_markers.open, think_markers.close};
  return {};
}

}  // namespace

Dialect choose_dialect(const ChatTemplate& chat_template, std::string_view tool_call_parser,
                       std::string_view reasoning_parser) {
  const ToolDialect tools = choose_tools(chat_template, tool_call_parser);
  const ReasoningDialect reasoning = choose_reasoning(chat_template, reasoning_parser);
  if (tools == ToolDialect::harmony && reasoning == ReasoningDialect::none)
    return {tools, ReasoningDialect::harmony, /*separates_reasoning=*/false};
  if (tools != ToolDialect::none &&
      (tools == ToolDialect::harmony) != (reasoning == ReasoningDialect::harmony)) {
    throw std::runtime_error(fmt::format(
        R"(model.tool_call_parser = "{}" does not go with model.reasoning_parser = "{}": gpt-oss writes its )"
        R"(calls and its reasoning in one format, so set both to "gpt-oss", or neither)",
        tool_call_parser, reasoning_parser));
  }
  return {tools, reasoning};
}

Reasoning reasoning_after(std::string_view prompt, const Dialect& dialect) {
  if (dialect.reasoning == ReasoningDialect::none) return Reasoning::over;
  if (dialect.reasoning == ReasoningDialect::harmony) return harmony_reasoning_after(prompt);
  const ReasoningMarkers& markers = markers_of(dialect.reasoning);
  const std::string_view trimmed = without_spaces_around(prompt);
  if (trimmed.ends_with(markers.open)) return Reasoning::open;
  return trimmed.ends_with(markers.close) ? Reasoning::over : Reasoning::may_open;
}

// Earlier turns do not count, as a user may write <think> too.
Reasoning reasoning_after(std::string_view prompt, std::string_view content, const Dialect& dialect) {
  content = without_spaces_around(content);
  if (content.empty() || dialect.reasoning == ReasoningDialect::none ||
      dialect.reasoning == ReasoningDialect::harmony) {
    return reasoning_after(prompt, dialect);
  }
  const ReasoningMarkers& markers = markers_of(dialect.reasoning);
  if (content.find(markers.close) != std::string_view::npos) return Reasoning::over;
  if (content.starts_with(markers.open)) return Reasoning::open;
  const std::string_view before = prompt.substr(0, prompt.rfind(content));
  return reasoning_after(before, dialect) == Reasoning::open ? Reasoning::open : Reasoning::over;
}

std::optional<ReasoningBudget> reasoning_budget_for(int tokens, Reasoning reasoning,
                                                    const Tokenizer& tokenizer, const Dialect& dialect) {
  if (reasoning == Reasoning::over || dialect.reasoning == ReasoningDialect::harmony) return std::nullopt;
  const Markers markers = reasoning_markers_of(dialect.reasoning);
  const std::optional<Token> open = tokenizer.find(markers.front());
  const std::optional<Token> close = tokenizer.find(markers.back());
  if (!open || !close) return std::nullopt;
  return ReasoningBudget{tokens, *open, *close, reasoning == Reasoning::open};
}

std::vector<Token> special_markers(const Tokenizer& tokenizer, const Dialect& dialect) {
  std::vector<Token> tokens;
  for (const std::string_view marker : reasoning_markers_of(dialect.reasoning)) {
    const std::optional<Token> token = tokenizer.find(marker);
    if (token && tokenizer.is_special(*token)) tokens.push_back(*token);
  }
  return tokens;
}

}  // namespace baton::model
