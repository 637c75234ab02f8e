#include "actors/cli/bench/openai.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace baton::bench {
namespace {

using nlohmann::json;

constexpr std::size_t most_error_bytes = 300;

json parse(std::string_view text) {
  return json::parse(text, nullptr, /*allow_exceptions=*/false);
}

// Null unless `object` is an object with this key.
const json& member(const json& object, const char* key) {
  static const json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string text_of(const json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

int count_of(const json& value) {
  return value.is_number() ? static_cast<int>(std::clamp(value.get<double>(), 0.0, 1e9)) : 0;
}

std::string complete_body(const RequestSettings& settings, const char* key, json prompt) {
  json body;
  body["model"] = settings.model;
  body[key] = std::move(prompt);
  body["max_tokens"] = settings.max_tokens;
  body["stream"] = true;
  body["stream_options"]["include_usage"] = true;
  if (settings.ignore_eos) body["ignore_eos"] = true;
  return body.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::optional<Usage> read_usage(const json& usage) {
  if (!member(usage, "completion_tokens").is_number()) return std::nullopt;
  return Usage{.prompt_tokens = count_of(member(usage, "prompt_tokens")),
               .output_tokens = count_of(member(usage, "completion_tokens")),
               .cached_tokens = count_of(member(member(usage, "prompt_tokens_details"), "cached_tokens"))};
}

void read_choice(const json& choice, Chunk& chunk) {
  const json& delta = member(choice, "delta");
  chunk.text = text_of(delta.is_null() ? member(choice, "text") : member(delta, "content"));
  chunk.has_token = !chunk.text.empty() || !text_of(member(delta, "reasoning_content")).empty() ||
                    !text_of(member(delta, "reasoning")).empty();
  chunk.finish_reason = text_of(member(choice, "finish_reason"));
  // SGLang and vLLM end a stream that they cut short with one of these.
  if (chunk.finish_reason == "abort" || chunk.finish_reason == "error") {
    chunk.error = "the finish reason is " + chunk.finish_reason;
  }
}

}  // namespace

std::string request_body(const RequestSettings& settings, const std::string& prompt) {
  return complete_body(settings, "prompt", prompt);
}

std::string request_body(const RequestSettings& settings, const std::vector<int>& token_ids) {
  return complete_body(settings, "prompt", token_ids);
}

std::string request_body(const RequestSettings& settings, const std::vector<chat::Message>& messages) {
  json list;
  for (const chat::Message& message : messages) {
    list.push_back({{"role", message.role}, {"content", message.content}});
  }
  return complete_body(settings, "messages", std::move(list));
}

Chunk read_chunk(std::string_view data) {
  const json event = parse(data);
  if (!event.is_object()) return {.error = "an event is not a JSON object"};
  if (!member(event, "error").is_null() || text_of(member(event, "object")) == "error") {
    return {.error = read_error(data)};
  }
  Chunk chunk{.id = text_of(member(event, "id")), .usage = read_usage(member(event, "usage"))};
  const json& choices = member(event, "choices");
  if (choices.is_array() && !choices.empty()) read_choice(choices.front(), chunk);
  return chunk;
}

std::string read_error(std::string_view body) {
  const json document = parse(body);
  std::string message = text_of(member(member(document, "error"), "message"));
  for (const char* key : {"error", "message", "detail"}) {
    if (message.empty()) message = text_of(member(document, key));
  }
  if (message.empty()) message = body.empty() ? "no reason given" : body;
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  std::replace_if(message.begin(), message.end(), is_control, ' ');
  return message.substr(0, most_error_bytes);
}

std::vector<ServedModel> read_models(std::string_view body) {
  const json document = parse(body);
  std::vector<ServedModel> models;
  for (const json& model : member(document, "data")) {
    const std::string name = text_of(member(model, "id"));
    if (!name.empty()) models.push_back({name, count_of(member(model, "max_model_len"))});
  }
  return models;
}

}  // namespace baton::bench
