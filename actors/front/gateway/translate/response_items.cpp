#include "actors/front/gateway/translate/response_items.hpp"

#include <fmt/format.h>

namespace baton::http {
namespace {

// The field holds a string, or a list of parts, which are joined as a chat's are.
std::string read_parts(const Fields& item, const std::string& key) {
  const Json* value = item.find(key);
  if (value == nullptr || value->is_string()) return std::string(item.required_text(key));
  if (!value->is_array()) throw invalid_field(item.path_of(key), "must be a string or a list of text parts");
  std::string text;
  for (const Fields& part : item.objects(key)) {
    const std::string_view type = part.required_text("type");
    // After these words, Codex goes on without the image. Otherwise it would send it with every later
    // request.
    if (type == "input_image")
      throw unsupported_field(
          part.path_of("type"),
          "The image data you provided does not represent a valid image input, as baton serves only text");
    if (type != "input_text" && type != "output_text" && type != "text" && type != "refusal")
      throw only_supports(part.path_of("type"), "text is", type);
    text += part.required_text(type == "refusal" ? "refusal" : "text");
  }
  return text;
}

void add_message_item(const Fields& item, ChatBuilder& chat) {
  const std::string_view role = item.required_text("role");
  const std::string text = read_parts(item, "content");
  if (role == "user") {
    chat.add_user(text);
  } else if (role == "system" || role == "developer") {
    chat.add_system(text);
  } else if (role == "assistant") {
    chat.end_finished_reply();
    chat.add_answer(text);
  } else {
    throw invalid_field(item.path_of("role"), "must be user, assistant, system or developer");
  }
}

// Another server's reasoning may be encrypted, with only a summary to read.
void add_reasoning_item(const Fields& item, ChatBuilder& chat) {
  chat.end_finished_reply();
  const std::vector<Fields> content = item.objects("content");
  for (const Fields& part : content.empty() ? item.objects("summary") : content)
    chat.add_reasoning(part.required_text("text"));
}

}  // namespace

bool is_item_reference(const Fields& item) {
  const std::optional<std::string_view> type = item.text("type");
  return type ? type == "item_reference" : item.find("role") == nullptr && item.find("id") != nullptr;
}

void add_item(const Fields& item, ChatBuilder& chat) {
  const std::string_view type = item.text("type").value_or("message");
  if (type == "message") {
    add_message_item(item, chat);
  } else if (type == "reasoning") {
    add_reasoning_item(item, chat);
  } else if (type == "function_call") {
    chat.add_call(item.required_text("call_id"), qualified_name(item), item.required_text("arguments"),
                  item.path_of("call_id"), item.text("status") != "incomplete");
  } else if (type == "function_call_output") {
    chat.add_result(item.required_text("call_id"), read_parts(item, "output"), item.path_of("call_id"));
  } else {
    throw only_supports(item.path_of("type"),
                        "message, reasoning, function_call, function_call_output and item_reference are",
                        type);
  }
}

std::string qualified_name(std::string_view space, std::string_view name) {
  return space.empty() ? std::string(name) : fmt::format("{}.{}", space, name);
}

std::string qualified_name(const Fields& named) {
  return qualified_name(named.text("namespace").value_or(""), named.required_text("name"));
}

}  // namespace baton::http
