#include "actors/gateway/http/prompt.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

using Tokens = std::vector<model::Token>;

std::size_t prompt_limit(const ServedModel& served) {
  return std::min(served.max_prompt_tokens, served.max_total_tokens - 1);
}

ApiError too_long(const std::string& field, std::string_view size, const ServedModel& served) {
  const bool prefill_is_smaller = served.max_prompt_tokens < served.max_total_tokens - 1;
  const std::string why = prefill_is_smaller
                              ? "no prefill group's KV pool holds more"
                              : fmt::format("the maximum context length here is {} tokens, with the answer",
                                            served.max_total_tokens);
  return {400, "context_length_exceeded",
          fmt::format("The prompt has {}, but at most {} tokens fit: {}.", size, prompt_limit(served), why),
          field};
}

void check_length(const std::string& field, std::size_t tokens, const ServedModel& served) {
  if (tokens == 0) throw invalid_field(field, "must not be empty");
  if (tokens > prompt_limit(served)) throw too_long(field, fmt::format("{} tokens", tokens), served);
}

Tokens encode(const std::string& field, std::string_view text, bool add_special_tokens,
              const LoadedModel& model) {
  if (text.empty()) throw invalid_field(field, "must not be empty");
  const std::size_t longest = model.tokenizer.longest_token_bytes();
  if (text.size() > prompt_limit(model.served) * longest) {
    const auto size = fmt::format("{} bytes, which is {} tokens or more", text.size(), text.size() / longest);
    throw too_long(field, size, model.served);
  }
  Tokens tokens = model.tokenizer.encode(text, add_special_tokens);
  check_length(field, tokens.size(), model.served);
  const model::Token highest = *std::max_element(tokens.begin(), tokens.end());
  if (highest >= model.served.vocab_size) {
    throw invalid_field(field,
                        fmt::format("holds token {}, which the tokenizer has and the model lacks", highest));
  }
  return tokens;
}

Tokens read_token_ids(const Json& ids, const ServedModel& served) {
  check_length("prompt", ids.size(), served);
  Tokens tokens;
  tokens.reserve(ids.size());
  for (const Json& id : ids) {
    const auto token = as_integer(id, 0, served.vocab_size - 1);
    if (!token) {
      throw invalid_field("prompt", fmt::format("must hold token ids from 0 to {}, but item {} is {}",
                                                served.vocab_size - 1, tokens.size(), excerpt(id.dump())));
    }
    tokens.push_back(*token);
  }
  return tokens;
}

std::string read_text_part(const Fields& part) {
  const std::string_view type = part.required_text("type");
  if (type != "text") {
    throw unsupported_field(part.path_of("type"),
                            fmt::format("only text is, and this is '{}'", excerpt(type)));
  }
  return std::string(part.required_text("text"));
}

std::string read_content(const Fields& message, std::string_view role) {
  const std::string path = message.path_of("content");
  const Json* content = message.find("content");
  if (content == nullptr && role == "assistant") return {};
  if (content == nullptr) throw invalid_field(path, "is required");
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_array()) throw invalid_field(path, "must be a string or a list of text parts");
  std::string text;
  for (std::size_t index = 0; index < content->size(); ++index) {
    text += read_text_part(Fields((*content)[index], fmt::format("{}[{}]", path, index)));
  }
  return text;
}

std::string_view read_role(const Fields& message) {
  const std::string_view role = message.required_text("role");
  if (role == "developer") return "system";
  if (role == "system" || role == "user" || role == "assistant") return role;
  if (role == "tool" || role == "function") {
    throw unsupported_field(message.path_of("role"), "this server does not call tools");
  }
  throw invalid_field(message.path_of("role"), "must be system, developer, user or assistant");
}

// The message as chat templates expect it.
Json read_message(const Fields& message) {
  for (const char* field : {"tool_calls", "function_call", "audio"}) {
    const Json* value = message.find(field);
    if (value != nullptr && !value->empty()) throw unsupported_field(message.path_of(field), "leave it out");
  }
  const std::string_view role = read_role(message);
  Json plain;
  plain["role"] = role;
  plain["content"] = read_content(message, role);
  for (const char* field : {"name", "reasoning_content"}) {
    if (const auto value = message.text(field)) plain[field] = *value;
  }
  return plain;
}

Json read_conversation(const Fields& body, const ServedModel& served) {
  const Json* messages = body.find("messages");
  if (messages == nullptr || !messages->is_array() || messages->empty()) {
    throw invalid_field("messages", "must be a list of at least one message");
  }
  if (messages->size() > prompt_limit(served)) {
    throw too_long("messages", fmt::format("{} messages", messages->size()), served);
  }
  Json conversation = Json::array();
  for (const Json& message : *messages) {
    conversation.push_back(read_message(Fields(message, fmt::format("messages[{}]", conversation.size()))));
  }
  return conversation;
}

Json read_template_arguments(const Fields& body) {
  const Json* arguments = body.find("chat_template_kwargs");
  if (arguments == nullptr) return Json::object();
  const Fields fields(*arguments, "chat_template_kwargs");
  for (const char* reserved : {"messages", "add_generation_prompt", "tools"}) {
    if (fields.find(reserved) != nullptr) throw invalid_field(fields.path_of(reserved), "may not be set");
  }
  return *arguments;
}

std::string render(const Json& variables, const LoadedModel& model) {
  if (!model.chat_template) {
    throw ApiError(400, "no_chat_template", "This model has no chat template. Use /v1/completions.");
  }
  try {
    return model.chat_template->render(variables);
  } catch (const model::TemplateError& error) {
    throw invalid_field("messages", "does not suit the model's chat template: " + excerpt(error.what()));
  }
}

}  // namespace

Tokens read_prompt(const Fields& body, const LoadedModel& model) {
  const Json* prompt = body.find("prompt");
  if (prompt == nullptr) throw invalid_field("prompt", "is required");
  if (prompt->is_array() && !prompt->empty() && (prompt->front().is_string() || prompt->front().is_array())) {
    if (prompt->size() > 1)
      throw unsupported_field("prompt", "send one prompt a request, not a list of them");
    prompt = &prompt->front();
  }
  if (prompt->is_array()) return read_token_ids(*prompt, model.served);
  if (!prompt->is_string()) throw invalid_field("prompt", "must be a string or a list of token ids");
  const bool add_special_tokens = body.boolean("add_special_tokens").value_or(true);
  return encode("prompt", prompt->get_ref<const std::string&>(), add_special_tokens, model);
}

Tokens read_messages(const Fields& body, const LoadedModel& model) {
  Json variables = read_template_arguments(body);
  variables["add_generation_prompt"] = true;
  variables["messages"] = read_conversation(body, model.served);
  const bool add_special_tokens = body.boolean("add_special_tokens").value_or(false);
  return encode("messages", render(variables, model), add_special_tokens, model);
}

}  // namespace baton::http
