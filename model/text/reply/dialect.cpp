#include "model/text/reply/dialect.hpp"

#include <stdexcept>
#include <string>

#include "model/text/reply/markers.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {
namespace {

ToolDialect detect_tools(const ChatTemplate& chat_template) {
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
  throw std::invalid_argument("no tool call parser is named " + std::string(parser));
}

bool choose_thinking(const ChatTemplate& chat_template, std::string_view parser) {
  if (parser == "auto") return chat_template.mentions(think_open) || chat_template.mentions(think_close);
  if (parser == "none" || parser == "think") return parser == "think";
  throw std::invalid_argument("no reasoning parser is named " + std::string(parser));
}

}  // namespace

Dialect choose_dialect(const ChatTemplate& chat_template, std::string_view tool_call_parser,
                       std::string_view reasoning_parser) {
  return {choose_tools(chat_template, tool_call_parser), choose_thinking(chat_template, reasoning_parser)};
}

Reasoning reasoning_after(std::string_view prompt, const Dialect& dialect) {
  if (!dialect.thinks) return Reasoning::over;
  const std::string_view trimmed = without_spaces_around(prompt);
  if (trimmed.ends_with(think_open)) return Reasoning::open;
  return trimmed.ends_with(think_close) ? Reasoning::over : Reasoning::may_open;
}

// Earlier turns do not count, as a user may write <think> too.
Reasoning reasoning_after(std::string_view prompt, std::string_view content, const Dialect& dialect) {
  content = without_spaces_around(content);
  if (content.empty()) return reasoning_after(prompt, dialect);
  if (!dialect.thinks || content.find(think_close) != std::string_view::npos) return Reasoning::over;
  if (content.starts_with(think_open)) return Reasoning::open;
  const std::string_view before = prompt.substr(0, prompt.rfind(content));
  return reasoning_after(before, dialect) == Reasoning::open ? Reasoning::open : Reasoning::over;
}

bool has_special_markers(const Tokenizer& tokenizer, const Dialect& dialect) {
  const auto is_special = [&](std::string_view marker) {
    const std::optional<Token> token = tokenizer.find(marker);
    return token && tokenizer.is_special(*token);
  };
  return dialect.thinks && (is_special(think_open) || is_special(think_close));
}

}  // namespace baton::model
