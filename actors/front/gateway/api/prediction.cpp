#include "actors/front/gateway/api/prediction.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "actors/front/gateway/http/api_error.hpp"
#include "model/speculation/sequence.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_predicted_parts = 1 << 16;
constexpr const char* predicted_content = "prediction.content";

}  // namespace

std::string read_predicted_text(const Fields& body) {
  const std::optional<Fields> prediction = body.object("prediction");
  if (!prediction) return {};
  if (prediction->required_text("type") != "content")
    throw invalid_field(prediction->path_of("type"), "must be 'content'");
  const Json* content = prediction->find("content");
  if (content == nullptr) throw invalid_field(predicted_content, "is required");
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_array())
    throw invalid_field(predicted_content, "must be a string or a list of text parts");
  std::string text;
  for (const Fields& part : prediction->objects("content", max_predicted_parts)) {
    if (part.required_text("type") != "text") throw invalid_field(part.path_of("type"), "must be 'text'");
    text += part.required_text("text");
  }
  return text;
}

// The limit is the context length and not `max_tokens`, because an answer may skip parts of its prediction.
std::vector<model::Token> read_prediction(const Fields& body, const Reading& reading) {
  const std::string text = read_predicted_text(body);
  if (text.empty()) return {};
  const LoadedModel& model = reading.services.model;
  const auto most = static_cast<std::size_t>(model.served.context_length);
  std::optional<std::vector<model::Token>> tokens;
  if (text.size() <= most * model.tokenizer.longest_token_bytes())
    tokens = model.tokenizer.encode_within(text, /*add_special_tokens=*/false, {most, reading.go_on});
  if (!tokens) {
    throw ApiError(400, "context_length_exceeded",
                   fmt::format("The prediction has more than {} tokens, which is the context length.", most),
                   predicted_content);
  }
  check_vocabulary(predicted_content, *tokens, model.served);
  tokens->resize(std::min(tokens->size(), model::max_prediction_tokens));
  tokens->shrink_to_fit();
  return std::move(*tokens);
}

}  // namespace baton::http
