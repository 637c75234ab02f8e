#include "actors/front/gateway/api/request.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/options.hpp"
#include "actors/front/gateway/api/prediction.hpp"
#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/api/unsupported.hpp"
#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr std::size_t values_beside_prompt = 1 << 18;
// A prompt's logprobs travel in one message, and wait in memory for the client.
constexpr std::size_t max_prompt_logprobs = 1 << 20;

// Validates the options early, so that a bad value gets a 400 even in overload. Returns the highest priority
// that the request may have.
int check_options(Api api, const Fields& body, const LoadedModel& model) {
  if (api != Api::generate) {
    read_predicted_text(body);
    return read_options(api, body, body, model).generation.priority;
  }
  const Json* priority = body.find("priority");
  return priority != nullptr && priority->is_array() ? std::numeric_limits<int>::max() : read_priority(body);
}

void check_size(const CompletionRequest& request) {
  std::size_t answers = 0;
  std::size_t logprobs = 0;
  for (const Question& question : request.questions) {
    const Options& options = *question.options;
    answers += options.samples;
    const std::optional<int> top = options.generation.sampling.top_logprobs;
    if (!top || !question.report_from) continue;
    logprobs += (question.prompt.tokens.size() - *question.report_from) * (*top + 1) * options.samples;
  }
  if (answers > max_answers) {
    throw invalid_field("n", fmt::format("times the prompts is {}, but may be {}", answers, max_answers));
  }
  if (logprobs > max_prompt_logprobs) {
    throw invalid_field(request.api == Api::generate ? "logprob_start_len" : "echo",
                        fmt::format("asks for {} logprobs of prompt tokens, but a request may have {}",
                                    logprobs, max_prompt_logprobs));
  }
}

// SGLang accepts any model name, and repeats it in the response. Every event of a stream carries the name, so
// a long name is not repeated.
std::string name_in_response(const Fields& body, const ServedModel& served) {
  constexpr std::size_t max_repeated_name = 256;
  const std::string_view name = body.text("model").value_or("");
  const bool repeats = served.sglang_compatible && !name.empty() && name.size() <= max_repeated_name;
  return repeats ? std::string(name) : served.name;
}

CompletionRequest read_fields(Api api, const Fields& body, const PromptReader& prompts) {
  if (api == Api::generate) return read_generate_request(body, prompts);
  return api == Api::completions ? read_completions_request(body, prompts)
                                 : read_chat_request(api, body, prompts);
}

// Agent frameworks name one of their maker's own models unless they are told otherwise. No baton can serve
// that one, so the name cannot mean another cluster's model.
bool is_makers_model(Api api, std::string_view name) {
  if (api == Api::messages) return name.starts_with("claude-");
  return api == Api::responses && name.starts_with("gpt-") && !name.starts_with("gpt-oss");
}

// For a body that needs no translation, or has had it.
CompletionRequest read_plain_request(Api api, const Fields& fields, const Reading& reading) {
  const LoadedModel& model = reading.services.model;
  const Api read_as = api == Api::responses || api == Api::messages ? Api::chat : api;
  refuse_unsupported(read_as, fields);
  const int priority = check_options(read_as, fields, model);
  // No cache hit would help against this refusal.
  if (const auto refusal = reading.services.cluster.likely_refusal(reading.services.tenant, priority, 1))
    throw ApiError(*refusal);
  CompletionRequest request = read_fields(api, fields, {reading, fields, priority});
  request.model_name = name_in_response(fields, model.served);
  check_size(request);
  // In OpenAI's APIs, all of a request's prompts share their options.
  if (api != Api::generate)
    request.questions.front().options->generation.prediction = read_prediction(fields, reading);
  request.delivery.is_resumable = fields.boolean("resumable").value_or(false);
  if (request.delivery.is_resumable && !request.delivery.stream)
    throw invalid_field("resumable", "needs 'stream' to be true");
  return request;
}

}  // namespace

Json read_body(std::string_view body, const ServedModel& served, Api api) {
  Json document = parse_body(body, served.context_length + values_beside_prompt);
  const std::string_view name = Fields(document).text("model").value_or("");
  // SGLang's clients send "default" when they do not know the name.
  const bool is_served =
      name.empty() || name == served.name || name == "default" || is_makers_model(api, name);
  if (!is_served && !served.sglang_compatible) throw model_not_found(name, served.name);
  return document;
}

Json read_stored_items(std::string_view items, const ServedModel& served) {
  return parse_body(fmt::format("[{}]", items), served.context_length + values_beside_prompt);
}

// Each JSON value is held by the document, the messages and the template.
std::size_t bytes_to_read(std::string_view body, const ServedModel& served) {
  constexpr std::size_t bytes_of_a_value = 160;
  const auto starts_value = [](char byte) { return byte == ',' || byte == '[' || byte == '{'; };
  const auto values = std::min<std::size_t>(std::ranges::count_if(body, starts_value),
                                            served.context_length + values_beside_prompt);
  return copies_of_text * body.size() + bytes_of_a_value * values;
}

CompletionRequest read_request(Api api, Json body, const Recalled& recalled, const Reading& reading) {
  const ChatTraits& traits = reading.services.model.traits;
  FieldNames names;
  MessagesRequest messages;
  ResponsesRequest responses;
  if (api == Api::messages) messages = translate_messages_request(body, traits, names);
  if (api == Api::responses)
    responses = translate_responses_request(body, recalled.conversation, recalled.outputs, traits, names);
  try {
    CompletionRequest request = read_plain_request(api, Fields(body), reading);
    request.field_names = std::move(names);
    request.messages = messages;
    request.responses = std::move(responses);
    return request;
  } catch (const ApiError& error) {
    if (api != Api::responses || error.code() != "context_length_exceeded" ||
        Fields(body).text("truncation") != "auto")
      throw names.rename(error);
    throw ApiError(400, error.code(),
                   error.what() + std::string(" 'truncation' is not supported: shorten the input."),
                   "truncation");
  }
}

}  // namespace baton::http
