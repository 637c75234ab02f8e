#include "actors/front/gateway/api/tokenize.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/conversation.hpp"
#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/api/request.hpp"
#include "actors/front/gateway/api/unsupported.hpp"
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

// Encodes a request's texts. The response may take a quarter of the memory budget.
class TextEncoder {
 public:
  explicit TextEncoder(const Reading& reading) : reading_(reading), lease_(reading.services.budget) {}

  Tokenized encode(std::string_view text, bool add_special_tokens) {
    const std::size_t most = lease_.budget().limit() / 4 / bytes_a_token;
    const auto tokens = reading_.services.model.tokenizer.encode_within(text, add_special_tokens,
                                                                        {most - count_, reading_.go_on});
    if (!tokens)
      throw ApiError(400, "response_too_large", fmt::format("This route returns at most {} tokens.", most));
    count_ += tokens->size();
    const Use use = use_for_body(count_);
    if (!lease_.try_resize(count_ * bytes_a_token, use))
      throw out_of_memory(count_ * bytes_a_token, use, lease_.budget());
    return {fmt::format("[{}]", fmt::join(*tokens, ",")), std::to_string(tokens->size())};
  }

 private:
  static constexpr std::size_t bytes_a_token = 24;  // As a number, and as text that is copied twice.

  const Reading& reading_;
  MemoryLease lease_;
  std::size_t count_ = 0;
};

Tokenized encode_fields(const Fields& body, TextEncoder& encoder, const LoadedModel& model) {
  if (body.find("messages") != nullptr) return encoder.encode(read_conversation(body, model).prompt, false);
  const bool add_special_tokens = body.boolean("add_special_tokens").value_or(true);
  const Json* prompts = body.find("prompt");
  if (prompts == nullptr || !prompts->is_array()) {
    return encoder.encode(body.required_text("prompt"), add_special_tokens);
  }
  Tokenized all;
  for (const Json& prompt : *prompts) {
    if (!prompt.is_string()) throw invalid_field("prompt", "must be a string or a list of strings");
    const Tokenized one = encoder.encode(prompt.get_ref<const std::string&>(), add_special_tokens);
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

std::string tokenize(std::string_view body, const Reading& reading) {
  const LoadedModel& model = reading.services.model;
  const Json document = read_body(body, model.served);
  TextEncoder encoder(reading);
  const Tokenized result = encode_fields(Fields(document), encoder, model);
  return fmt::format(R"({{"tokens":{},"count":{},"max_model_len":{}}})", result.tokens, result.count,
                     model.served.limits().total);
}

std::string detokenize(std::string_view body, const Reading& reading) {
  const LoadedModel& model = reading.services.model;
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

// The count may be above the context length, which is what a client may want to know.
std::string count_tokens(std::string_view body, const Reading& reading) {
  const LoadedModel& model = reading.services.model;
  Json document = read_body(body, model.served, Api::messages);
  FieldNames names;
  translate_messages_request(document, model.traits, names);
  try {
    refuse_unsupported(Api::chat, Fields(document));
    const std::string prompt = read_conversation(Fields(document), model).prompt;
    return fmt::format(R"({{"input_tokens":{}}})", TextEncoder(reading).encode(prompt, false).count);
  } catch (const ApiError& error) {
    throw names.rename(error);
  }
}

}  // namespace baton::http
