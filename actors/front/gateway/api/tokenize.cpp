#include "actors/front/gateway/api/tokenize.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/conversation.hpp"
#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/api/request.hpp"
#include "actors/front/gateway/api/writer.hpp"
#include "actors/front/gateway/http/api_error.hpp"
#include "model/text/tokenizer/detokenizer.hpp"

namespace baton::http {
namespace {

using model::Detokenizer;

// Both fields are JSON text.
struct Tokenized {
  std::string tokens;
  std::string count;
};

Tokenized encode(std::string_view text, bool add_special_tokens, const LoadedModel& model) {
  const std::vector<model::Token> tokens = model.tokenizer.encode(text, add_special_tokens);
  return {fmt::format("[{}]", fmt::join(tokens, ",")), std::to_string(tokens.size())};
}

Tokenized encode_fields(const Fields& body, const LoadedModel& model) {
  if (body.find("messages") != nullptr) return encode(read_conversation(body, model).prompt, false, model);
  const bool add_special_tokens = body.boolean("add_special_tokens").value_or(true);
  const Json* prompts = body.find("prompt");
  if (prompts == nullptr || !prompts->is_array()) {
    return encode(body.required_text("prompt"), add_special_tokens, model);
  }
  Tokenized all;
  for (const Json& prompt : *prompts) {
    if (!prompt.is_string()) throw invalid_field("prompt", "must be a string or a list of strings");
    const Tokenized one = encode(prompt.get_ref<const std::string&>(), add_special_tokens, model);
    append_item(all.tokens, one.tokens);
    append_item(all.count, one.count);
  }
  return {"[" + all.tokens + "]", "[" + all.count + "]"};
}

std::string decode(const Json& ids, Detokenizer::Specials specials, const LoadedModel& model) {
  Detokenizer detokenizer(model.tokenizer, Detokenizer::Start::new_text, specials);
  std::string text;
  for (const model::Token token : read_token_ids(ids, "tokens", model.served))
    text += detokenizer.push(token);
  return json_string(text + detokenizer.finish());
}

}  // namespace

std::string tokenize(std::string_view body, const LoadedModel& model) {
  const Json document = read_body(body, model.served);
  const Tokenized result = encode_fields(Fields(document), model);
  return fmt::format(R"({{"tokens":{},"count":{},"max_model_len":{}}})", result.tokens, result.count,
                     model.served.limits().total);
}

std::string detokenize(std::string_view body, const LoadedModel& model) {
  const Json document = read_body(body, model.served);
  const Fields fields(document);
  const Json* tokens = fields.find("tokens");
  if (tokens == nullptr) throw invalid_field("tokens", "is required");
  const bool skips = fields.boolean("skip_special_tokens").value_or(true);
  const auto specials = skips ? Detokenizer::Specials::skipped : Detokenizer::Specials::kept;
  if (!is_list_of_prompts(*tokens)) return fmt::format(R"({{"text":{}}})", decode(*tokens, specials, model));
  std::string texts;
  for (const Json& ids : *tokens) append_item(texts, decode(ids, specials, model));
  return fmt::format(R"({{"text":[{}]}})", texts);
}

}  // namespace baton::http
