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

// Only requests with the same salt share cached pages, and a refusal must not tell one of them of another's
// text.
std::string salt_of(const Fields& body) {
  std::string salt;
  for (const char* field : {"cache_salt", "extra_key"}) {
    const Json* value = body.find(field);
    salt += value == nullptr ? "null" : value->dump();
  }
  return salt;
}

}  // namespace

Prompt PromptReader::encode(const std::string& field, std::string_view text, bool add_special_tokens) const {
  return encode(field, text, add_special_tokens, true);
}

Prompt PromptReader::encode(const std::string& field, std::string_view text, bool add_special_tokens,
                            bool is_alone) const {
  const ServedModel& served = model_.served;
  if (text.empty()) throw invalid_field(field, "must not be empty");
  const std::size_t longest = model_.tokenizer.longest_token_bytes();
  if (text.size() > prompt_limit(served) * longest) {
    const auto size = fmt::format("{} bytes, which is {} tokens or more", text.size(), text.size() / longest);
    throw too_long(field, size, served);
  }

  const Tenant& tenant = reading_.services.tenant;
  const KnownPrefixes& known = reading_.services.known_prefixes;
  KnownPrefixes::Marks marks = known.marks_of(text, tenant.scoped(salt_of(body_)));
  const std::size_t known_blocks = known.known_blocks(marks);
  marks.erase(marks.begin(), marks.begin() + static_cast<std::ptrdiff_t>(known_blocks));
  // A cache tier may also hold text that this front has never seen. Only tokenizing finds out, if there is
  // time for it.
  if (is_alone && !reading_.has_spare_time) {
    const int new_tokens = fewest_tokens_in(text.size() - known_blocks * KnownPrefixes::block_bytes);
    if (const auto refusal = reading_.services.cluster.likely_refusal(tenant, priority_, new_tokens))
      throw ApiError(*refusal);
  }

  // A client whose prompt is a little too long is told by how much.
  const std::size_t most_counted = 2 * prompt_limit(served) + (1 << 16);
  std::optional<Tokens> tokens =
      model_.tokenizer.encode_within(text, add_special_tokens, {most_counted, reading_.go_on});
  if (!tokens) throw too_long(field, fmt::format("more than {} tokens", most_counted), served);
  check_length(field, tokens->size(), served);
  check_vocabulary(field, *tokens, served);
  tokens->shrink_to_fit();
  return {.tokens = std::move(*tokens), .new_marks = std::move(marks)};
}

std::vector<Prompt> PromptReader::read(const std::string& field) const {
  const Json* value = body_.find(field);
  if (value == nullptr) throw invalid_field(field, "is required");
  std::vector<Prompt> prompts;
  if (!is_list_of_prompts(*value)) {
    prompts.push_back(read_one(*value, field, true));
    return prompts;
  }
  for (const Json& item : *body_.list(field, max_answers))
    prompts.push_back(read_one(item, field, value->size() == 1));
  return prompts;
}

Prompt PromptReader::read_one(const Json& value, const std::string& field, bool is_alone) const {
  if (value.is_array()) {
    check_length(field, value.size(), model_.served);
    return {.tokens = read_token_ids(value, field, model_.served)};
  }
  if (!value.is_string()) throw invalid_field(field, "must be a string, token ids, or a list of those");
  const auto& text = value.get_ref<const std::string&>();
  Prompt prompt = encode(field, text, body_.boolean("add_special_tokens").value_or(true), is_alone);
  if (body_.boolean("echo").value_or(false)) prompt.text = text;
  return prompt;
}

void check_vocabulary(const std::string& field, const Tokens& tokens, const ServedModel& served) {
  const auto highest = std::ranges::max_element(tokens);
  if (highest == tokens.end() || *highest < served.vocab_size) return;
  throw invalid_field(field,
                      fmt::format("holds token {}, which the tokenizer has and the model lacks", *highest));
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
