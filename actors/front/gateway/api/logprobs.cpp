#include "actors/front/gateway/api/logprobs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "actors/front/gateway/http/json_text.hpp"
#include "model/text/utf8.hpp"

namespace baton::http {
namespace {

std::string chat_members(model::Token token, float logprob, const model::Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.bytes_of(token);
  const std::vector<unsigned char> numbers(bytes.begin(), bytes.end());
  return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", json_string(bytes), json_logprob(logprob),
                     fmt::join(numbers, ","));
}

}  // namespace

std::string chat_logprob(const model::SampledToken& sampled, const model::Tokenizer& tokenizer) {
  std::vector<std::string> top;
  top.reserve(sampled.top.size());
  for (const model::TokenLogprob& entry : sampled.top) {
    top.push_back("{" + chat_members(entry.token, entry.logprob, tokenizer) + "}");
  }
  return fmt::format(R"({{{},"top_logprobs":[{}]}})", chat_members(sampled.token, sampled.logprob, tokenizer),
                     fmt::join(top, ","));
}

std::string completion_token(model::Token token, const model::Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.bytes_of(token);
  if (model::valid_utf8(bytes) == bytes) return json_string(bytes);
  std::string spelling = "bytes:";
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return json_string(spelling);
}

std::string completion_top_logprobs(const model::SampledToken& sampled, const model::Tokenizer& tokenizer) {
  std::vector<model::TokenLogprob> entries = sampled.top;
  entries.push_back({sampled.token, sampled.logprob});
  std::vector<std::string> keys;
  std::vector<std::string> members;
  for (const model::TokenLogprob& entry : entries) {
    const std::string key = completion_token(entry.token, tokenizer);
    // The likelier token keeps the key.
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    keys.push_back(key);
    members.push_back(key + ":" + json_logprob(entry.logprob));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace baton::http
