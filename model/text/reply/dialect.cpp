#include "model/text/reply/dialect.hpp"

#include <stdexcept>
#include <string>

#include "model/text/reply/markers.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

ToolDialect detect_tools(const ChatTemplate& chat_template) {
  // DSML's tags are often put together from this token.
  if (chat_template.mentions("｜DSML｜")) {
    const bool is_v32 = chat_template.mentions("function_calls");
    return is_v32 ? ToolDialect::none : ToolDialect::deepseek_v4;
  }
  if (chat_template.mentions(deepseek_v3_markers.call_open)) {
    const bool has_fence = chat_template.mentions(deepseek_v3_markers.fence_open);
    return has_fence ? ToolDialect::deepseek_v3 : ToolDialect::deepseek_v31;
  }
  if (chat_template.mentions(qwen_markers.call_open)) {
    // Qwen3-Coder and GLM put XML between the same markers.
    const bool is_xml = chat_template.mentions("<function=") || chat_template.mentions("<arg_key>");
    return is_xml ? ToolDialect::none : ToolDialect::qwen;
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
  if (parser == "deepseekv4") return ToolDialect::deepseek_v4;
  throw std::invalid_argument("no tool call parser is named " + std::string(parser));
}

bool choose_thinking(const ChatTemplate& chat_template, std::string_view parser) {
  if (parser == "auto") return chat_template.mentions(think_open) || chat_template.mentions(think_close);
  if (parser == "none" || parser == "think") return parser == "think";
  throw std::invalid_argument("no reasoning parser is named " + std::string(parser));
}

std::string_view without_trailing_spaces(std::string_view text) {
  return text.substr(0, text.find_last_not_of(reply_spaces) + 1);
}

// What the prompt has of the reply itself, when a client has it continue a message. Earlier turns do not
// count, as a user may write <think> too.
std::string_view start_of_reply(std::string_view prompt) {
  for (const std::string_view header : {"<｜Assistant｜>", "<|im_start|>assistant\n"}) {
    const std::size_t place = prompt.rfind(header);
    if (place == nowhere) continue;
    const std::string_view reply = prompt.substr(place + header.size());
    if (reply.find("<｜") == nowhere && reply.find("<|") == nowhere) return reply;
  }
  return {};
}

}  // namespace

Dialect choose_dialect(const ChatTemplate& chat_template, std::string_view tool_call_parser,
                       std::string_view reasoning_parser) {
  return {choose_tools(chat_template, tool_call_parser), choose_thinking(chat_template, reasoning_parser)};
}

Reasoning reasoning_after(std::string_view prompt, const Dialect& dialect) {
  if (!dialect.thinks) return Reasoning::over;
  const std::string_view trimmed = without_trailing_spaces(prompt);
  if (trimmed.ends_with(think_open)) return Reasoning::open;
  const std::string_view reply = start_of_reply(prompt);
  if (trimmed.ends_with(think_close) || reply.find(think_close) != nowhere) return Reasoning::over;
  return reply.starts_with(think_open) ? Reasoning::open : Reasoning::may_open;
}

bool has_special_markers(const Tokenizer& tokenizer, const Dialect& dialect) {
  const auto is_special = [&](std::string_view marker) {
    const std::optional<Token> token = tokenizer.find(marker);
    return token && tokenizer.is_special(*token);
  };
  return dialect.thinks && (is_special(think_open) || is_special(think_close));
}

}  // namespace baton::model
