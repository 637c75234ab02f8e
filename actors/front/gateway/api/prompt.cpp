#include "actors/front/gateway/api/prompt.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/options.hpp"
#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

using Tokens = std::vector<model::Token>;

std::size_t prompt_limit(const ServedModel& served) {
  return std::min(served.limits().prompt, served.limits().total - 1);
}

ApiError too_long(const std::string& field, std::string_view size, const ServedModel& served) {
  const bool prefill_is_smaller = served.limits().prompt < served.limits().total - 1;
  const std::string why = prefill_is_smaller
                              ? "no prefill group's KV pool holds more"
                              : fmt::format("the maximum context length here is {} tokens, with the answer",
                                            served.limits().total);
  return {400, "context_length_exceeded",
          fmt::format("The prompt has {}, but at most {} tokens fit: {}.", size, prompt_limit(served), why),
          field};
}

void check_length(const std::string& field, std::size_t tokens, const ServedModel& served) {
  if (tokens == 0) throw invalid_field(field, "must not be empty");
  if (tokens > prompt_limit(served)) throw too_long(field, fmt::format("{} tokens", tokens), served);
}

Prompt read_prompt(const Json& value, const Fields& body, const std::string& field,
                   const LoadedModel& model) {
  if (value.is_array()) {
    check_length(field, value.size(), model.served);
    return {.tokens = read_token_ids(value, field, model.served)};
  }
  if (!value.is_string()) throw invalid_field(field, "must be a string, token ids, or a list of those");
  const auto& text = value.get_ref<const std::string&>();
  Prompt prompt{encode_prompt(field, text, body.boolean("add_special_tokens").value_or(true), model)};
  if (body.boolean("echo").value_or(false)) prompt.text = text;
  return prompt;
}

}  // namespace

Tokens encode_prompt(const std::string& field, std::string_view text, bool add_special_tokens,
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

std::vector<Prompt> read_prompts(const Fields& body, const std::string& field, const LoadedModel& model) {
  const Json* value = body.find(field);
  if (value == nullptr) throw invalid_field(field, "is required");
  if (!is_list_of_prompts(*value)) return {read_prompt(*value, body, field, model)};
  std::vector<Prompt> prompts;
  for (const Json& item : *body.list(field, max_answers)) {
    prompts.push_back(read_prompt(item, body, field, model));
  }
  return prompts;
}

bool is_list_of_prompts(const Json& value) {
  return value.is_array() && !value.empty() && (value.front().is_string() || value.front().is_array());
}

Tokens read_token_ids(const Json& ids, const std::string& field, const ServedModel& served) {
  if (!ids.is_array()) throw invalid_field(field, "must be a list of token ids");
  Tokens tokens;
  tokens.reserve(ids.size());
  for (const Json& id : ids) {
    const auto token = as_integer(id, 0, served.vocab_size - 1);
    if (!token) {
      throw invalid_field(field, fmt::format("must hold token ids from 0 to {}, but item {} is {}",
                                             served.vocab_size - 1, tokens.size(), excerpt(id.dump())));
    }
    tokens.push_back(*token);
  }
  return tokens;
}

}  // namespace baton::http
