// Reads the bodies of /v1/chat/completions and /v1/completions.
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "actors/front/gateway/api/content_format.hpp"
#include "actors/front/gateway/api/conversation.hpp"
#include "actors/front/gateway/api/options.hpp"
#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/api/request.hpp"
#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr int usual_completion_tokens = 16;

Delivery read_delivery(const Fields& body) {
  Delivery delivery{.stream = body.boolean("stream").value_or(false),
                    .cache_details = body.boolean("return_cached_tokens_details").value_or(false),
                    .token_ids = body.boolean("return_token_ids").value_or(false)};
  if (const auto options = body.object("stream_options")) {
    delivery.include_usage = options->boolean("include_usage").value_or(false);
    delivery.continuous_usage = options->boolean("continuous_usage_stats").value_or(false);
  }
  return delivery;
}

Length read_length(const Fields& body, int least) {
  Length length{.field = "max_tokens"};
  for (const char* field : {"max_tokens", "max_completion_tokens"}) {  // The newer field wins.
    if (const auto tokens = body.integer(field, least, std::numeric_limits<int>::max())) {
      length = {field, tokens};
    }
  }
  return length;
}

std::optional<int> read_chat_logprobs(const Fields& body, const ServedModel& served) {
  const int top = body.integer("top_logprobs", 0, model::max_top_logprobs).value_or(0);
  if (body.boolean("logprobs").value_or(false)) return top;
  if (top > 0 && !served.sglang_compatible)
    throw invalid_field("top_logprobs", "needs 'logprobs' to be true");
  return std::nullopt;
}

std::optional<int> read_completion_logprobs(const Fields& body) {
  const Json* logprobs = body.find("logprobs");
  if (logprobs != nullptr && *logprobs == false) return std::nullopt;
  return body.integer("logprobs", 0, model::max_top_logprobs);
}

}  // namespace

CompletionRequest read_chat_request(Api api, const Fields& body, const PromptReader& prompts) {
  const LoadedModel& model = prompts.model();
  CompletionRequest request{.api = api, .id = read_id(body.find("rid")), .delivery = read_delivery(body)};
  const auto options = std::make_shared<Options>(read_options(Api::chat, body, body, model));
  if (const auto top = read_chat_logprobs(body, model.served)) ask_for_logprobs(*options, *top, model.served);
  Length length = read_length(body, api == Api::messages ? 0 : 1);
  request.asked_tokens = length.asked;
  if (api == Api::messages && !length.asked) throw invalid_field("max_tokens", "is required");
  // In the newer APIs, an answer ends with the context if it may be longer. Agents ask for far more than they
  // use.
  if (api != Api::chat) length.usual = std::exchange(length.asked, std::nullopt);

  Conversation conversation = read_conversation(body, model);
  model::Expectation& expectation = request.expectation = std::move(conversation.expectation);
  expectation.content_format = read_content_format(body);
  if (conversation.is_continued && !expectation.content_format.empty()) {
    throw unsupported_field("continue_final_message", "a grammar can only hold a reply from its start");
  }
  constrain(*options, expectation, model);
  request.delivery.separates_reasoning =
      body.boolean("separate_reasoning").value_or(true) && model.dialect.separates_reasoning;
  expectation.trims_reasoning = request.delivery.separates_reasoning;
  expectation.streams_calls = request.delivery.stream;
  options->text.continues_prompt = expectation.continues_message;
  options->text.markers = model.special_markers;
  if (!expectation.tools.empty()) options->text.keeps_special_tokens = true;

  const bool add_special_tokens = body.boolean("add_special_tokens").value_or(false);
  Question question{options, prompts.encode("messages", conversation.prompt, add_special_tokens)};
  question.max_new_tokens = fit_answer(length, question, model.served);
  if (const auto budget = read_reasoning_budget(body); budget && *budget + 1L < question.max_new_tokens) {
    options->generation.logits_options.reasoning_budget =
        model::reasoning_budget_for(*budget, expectation.reasoning, model.tokenizer, model.dialect);
  }
  request.questions.push_back(std::move(question));
  return request;
}

CompletionRequest read_completions_request(const Fields& body, const PromptReader& prompts) {
  const LoadedModel& model = prompts.model();
  CompletionRequest request{.id = read_id(body.find("rid")), .delivery = read_delivery(body)};
  const auto options = std::make_shared<Options>(read_options(Api::completions, body, body, model));
  if (const auto top = read_completion_logprobs(body)) ask_for_logprobs(*options, *top, model.served);
  constrain(*options, {.content_format = read_content_format(body)}, model);
  const bool echo = body.boolean("echo").value_or(false);
  Length length = read_length(body, echo ? 0 : 1);
  length.usual = usual_completion_tokens;

  for (Prompt& prompt : prompts.read("prompt")) {
    Question question{options, std::move(prompt)};
    question.max_new_tokens = fit_answer(length, question, model.served);
    if (echo) question.report_from = 0;
    request.questions.push_back(std::move(question));
  }
  return request;
}

}  // namespace baton::http
