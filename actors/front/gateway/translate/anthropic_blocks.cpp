#include "actors/front/gateway/translate/anthropic_blocks.hpp"

#include <fmt/format.h>

#include "actors/front/gateway/http/base64.hpp"
#include "model/text/utf8.hpp"

namespace baton::http {
namespace {

constexpr std::string_view signature_mark = "baton:";

std::string read_blocks(const Fields& holder, const std::string& key, bool takes_documents = true);

std::string read_document(const Fields& block) {
  if (const auto citations = block.object("citations"); citations && citations->boolean("enabled") == true)
    throw unsupported_field(block.path_of("citations"), "leave it out");
  const Fields source = block.required_object("source");
  const std::string_view type = source.required_text("type");
  if (type != "text" && type != "content")
    throw only_supports(source.path_of("type"), "text and content are", type);
  std::string text;
  for (const char* field : {"title", "context"}) {
    if (const auto line = block.text(field)) text += fmt::format("{}\n", *line);
  }
  return text +
         (type == "text" ? std::string(source.required_text("data")) : read_blocks(source, "content", false));
}

std::string read_text_block(const Fields& block, bool takes_documents = true) {
  const std::string_view type = block.required_text("type");
  if (type == "text") return std::string(block.required_text("text"));
  if (type == "document" && takes_documents) return read_document(block);
  // It loads a deferred tool, and every tool is in the prompt already.
  if (type == "tool_reference")
    return fmt::format("The tool {} is available.", block.required_text("tool_name"));
  // After these words, Claude Code goes on without the image. Otherwise it would send it with every later
  // request.
  if (type == "image")
    throw unsupported_field(block.path_of("type"), "Could not process image, as baton serves only text");
  throw only_supports(block.path_of("type"), "text is", type);
}

// The field holds a string, or a list of blocks.
std::string read_blocks(const Fields& holder, const std::string& key, bool takes_documents) {
  if (holder.find(key) == nullptr || holder.find(key)->is_string())
    return std::string(holder.text(key).value_or(""));
  std::vector<std::string> texts;
  for (const Fields& block : holder.objects(key)) texts.push_back(read_text_block(block, takes_documents));
  return fmt::to_string(fmt::join(texts, "\n"));
}

// Templates have no flag for a tool that failed, so the model is told in words.
void add_tool_result(const Fields& block, ChatBuilder& chat) {
  const bool has_failed = block.boolean("is_error") == true || block.text("status") == "failed";
  chat.add_result(block.required_text("tool_use_id"),
                  (has_failed ? "Error: " : "") + read_blocks(block, "content"),
                  block.path_of("tool_use_id"));
}

void add_user_blocks(const Fields& message, ChatBuilder& chat) {
  std::vector<std::string> texts;
  const std::vector<Fields> blocks = message.objects("content");
  for (const Fields& block : blocks) {
    if (block.required_text("type") == "tool_result") {
      add_tool_result(block, chat);
    } else {
      texts.push_back(read_text_block(block));
    }
  }
  if (!texts.empty() || blocks.empty()) chat.continue_user(fmt::to_string(fmt::join(texts, "\n")));
}

std::string read_thinking_block(const Fields& block) {
  const std::string_view shown = block.text("thinking").value_or("");
  if (!shown.empty()) return std::string(shown);
  const std::string held = from_base64(block.text("signature").value_or(""));
  return held.starts_with(signature_mark) ? model::valid_utf8(held.substr(signature_mark.size())) : "";
}

void add_assistant_blocks(const Fields& message, ChatBuilder& chat) {
  for (const Fields& block : message.objects("content")) {
    const std::string_view type = block.required_text("type");
    if (type == "text") {
      chat.add_answer(block.required_text("text"));
    } else if (type == "thinking") {
      chat.add_reasoning(read_thinking_block(block));
    } else if (type == "tool_use") {
      chat.add_call(block.required_text("id"), block.required_text("name"),
                    block.required_object("input").json(), block.path_of("id"));
    } else if (type != "redacted_thinking") {  // Only Anthropic can read that one.
      throw only_supports(block.path_of("type"), "text, thinking and tool_use are", type);
    }
  }
}

}  // namespace

std::string read_system_prompt(const Fields& body) {
  return read_blocks(body, "system");
}

void add_turn(const Fields& message, ChatBuilder& chat) {
  const std::string_view role = message.required_text("role");
  const Json* content = message.find("content");
  if (content == nullptr || !(content->is_string() || content->is_array()))
    throw invalid_field(message.path_of("content"), "must be a string or a list of blocks");
  if (role == "system") {
    chat.add_system(read_blocks(message, "content"));
  } else if (role == "user") {
    content->is_string() ? chat.continue_user(message.required_text("content"))
                         : add_user_blocks(message, chat);
  } else if (role == "assistant") {
    content->is_string() ? chat.add_answer(message.required_text("content"))
                         : add_assistant_blocks(message, chat);
  } else {
    throw invalid_field(message.path_of("role"), "must be user, assistant or system");
  }
}

std::string signature_holding(std::string_view omitted_reasoning) {
  return to_base64(fmt::format("{}{}", signature_mark, omitted_reasoning));
}

}  // namespace baton::http
