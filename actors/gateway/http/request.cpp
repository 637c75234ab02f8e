#include "actors/gateway/http/request.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "actors/gateway/http/api_error.hpp"
#include "actors/gateway/http/fields.hpp"
#include "actors/gateway/http/prompt.hpp"
#include "actors/gateway/http/unsupported.hpp"

namespace baton::http {
namespace {

constexpr int int_max = std::numeric_limits<int>::max();
constexpr int int_min = std::numeric_limits<int>::min();

constexpr std::size_t values_beside_prompt = 1 << 18;
constexpr int default_completion_tokens = 16;
constexpr float max_temperature = 100;
// A temperature or top_p below this is greedy. Dividing logits by less could overflow.
constexpr float greedy_below = 1e-5F;
// Each byte of output is matched against every stop string.
constexpr std::size_t max_stop_strings = 64;
constexpr std::size_t max_stop_bytes = 1024;
constexpr std::size_t max_salt_bytes = 1024;

std::optional<int> read_top_logprobs(Api api, const Fields& body) {
  if (api == Api::completions) {
    const Json* logprobs = body.find("logprobs");
    if (logprobs != nullptr && *logprobs == false) return std::nullopt;
    return body.integer("logprobs", 0, model::max_top_logprobs);
  }
  const int top = body.integer("top_logprobs", 0, model::max_top_logprobs).value_or(0);
  if (body.boolean("logprobs").value_or(false)) return top;
  if (top > 0) throw invalid_field("top_logprobs", "needs 'logprobs' to be true");
  return std::nullopt;
}

model::Sampling read_sampling(Api api, const Fields& body, const LoadedModel& model) {
  const int vocab_size = model.served.vocab_size;
  model::Sampling sampling = model.defaults.sampling;
  sampling.temperature = body.number("temperature", 0, max_temperature).value_or(sampling.temperature);
  sampling.top_p = body.number("top_p", 0, 1).value_or(sampling.top_p);
  sampling.top_k = body.integer("top_k", -1, int_max).value_or(sampling.top_k);
  if (sampling.top_k < 0 || sampling.top_k >= vocab_size) sampling.top_k = 0;
  if (sampling.temperature < greedy_below || sampling.top_p < greedy_below) {
    sampling = {.temperature = 0};
  }
  if (const auto top = read_top_logprobs(api, body)) sampling.top_logprobs = std::min(*top, vocab_size);
  return sampling;
}

std::optional<std::uint64_t> read_seed(const Fields& body) {
  const Json* seed = body.find("seed");
  if (seed == nullptr) return std::nullopt;
  if (!seed->is_number_integer()) throw invalid_field("seed", "must be an integer of at most 64 bits");
  return seed->get<std::uint64_t>();
}

std::vector<std::string> read_stop(const Fields& body) {
  const Json* stop = body.find("stop");
  if (stop == nullptr) return {};
  if (stop->size() > max_stop_strings) {
    throw invalid_field("stop", fmt::format("may hold at most {} strings", max_stop_strings));
  }
  std::vector<std::string> strings;
  for (const Json& item : *stop) {  // A lone string iterates as itself.
    if (stop->is_object() || !item.is_string()) {
      throw invalid_field("stop", "must be a string or a list of strings");
    }
    const auto& text = item.get_ref<const std::string&>();
    if (text.size() > max_stop_bytes) {
      throw invalid_field("stop", fmt::format("may hold strings of at most {} bytes", max_stop_bytes));
    }
    if (!text.empty()) strings.push_back(text);
  }
  return strings;
}

std::string read_salt(const Fields& body) {
  const std::string_view salt = body.text("cache_salt").value_or("");
  if (salt.size() > max_salt_bytes) {
    throw invalid_field("cache_salt", fmt::format("may have at most {} bytes", max_salt_bytes));
  }
  return std::string(salt);
}

Delivery read_delivery(const Fields& body, const model::Sampling& sampling) {
  Delivery delivery;
  delivery.stream = body.boolean("stream").value_or(false);
  if (const Json* options = body.find("stream_options")) {
    const bool asked = Fields(*options, "stream_options").boolean("include_usage").value_or(false);
    delivery.include_usage = asked && delivery.stream;
  }
  delivery.logprobs = sampling.top_logprobs.has_value();
  delivery.token_ids = body.boolean("return_token_ids").value_or(false);
  return delivery;
}

// Everything but the prompt and the answer's length.
CompletionRequest read_options(Api api, const Fields& body, const LoadedModel& model) {
  CompletionRequest request;
  Generation& generation = request.generation;
  generation.sampling = read_sampling(api, body, model);
  generation.seed = read_seed(body);
  generation.priority = body.integer("priority", int_min, int_max).value_or(0);
  if (const auto deadline = body.integer("deadline_ms", 1, int_max)) generation.deadline.emplace(*deadline);
  if (!body.boolean("ignore_eos").value_or(false)) generation.end_tokens = model.defaults.end_tokens;
  generation.cache_salt = read_salt(body);
  request.delivery = read_delivery(body, generation.sampling);
  request.stop = read_stop(body);

  const bool can_end_early = !generation.end_tokens.empty() || !request.stop.empty();
  if (body.integer("min_tokens", 0, int_max).value_or(0) > 0 && can_end_early) {
    throw unsupported_field("min_tokens", "use 'ignore_eos' without 'stop' for an answer of fixed length");
  }
  return request;
}

struct AskedLength {
  std::string field;
  int tokens = 0;
};

std::optional<AskedLength> read_length(const Fields& body) {
  std::optional<AskedLength> asked;
  for (const char* field : {"max_tokens", "max_completion_tokens"}) {  // The newer one wins.
    if (const auto tokens = body.integer(field, 1, int_max)) asked = AskedLength{field, *tokens};
  }
  return asked;
}

int fit_answer(Api api, const std::optional<AskedLength>& asked, int prompt_tokens, int max_total_tokens) {
  const int room = max_total_tokens - prompt_tokens;
  if (!asked) return api == Api::chat ? room : std::min(room, default_completion_tokens);
  if (asked->tokens <= room) return asked->tokens;
  throw ApiError(
      400, "context_length_exceeded",
      fmt::format("The prompt has {} tokens and '{}' is {}, but the maximum context length here is "
                  "{} tokens, which leaves {} for the answer.",
                  prompt_tokens, asked->field, asked->tokens, max_total_tokens, room),
      asked->field);
}

// Text takes about four bytes a token, and a list of ids about six. The rest of a body is its options.
int fewest_tokens_in(std::string_view body) {
  constexpr int bytes_per_token = 8;
  constexpr int option_bytes = 256;
  return std::max((static_cast<int>(body.size()) - option_bytes) / bytes_per_token, 1);
}

}  // namespace

CompletionRequest read_request(Api api, std::string_view body, const LoadedModel& model,
                               const Cluster& cluster) {
  const ServedModel& served = model.served;
  const Json document = parse_body(body, served.context_length + values_beside_prompt);
  const Fields fields(document);
  const std::string_view name = fields.text("model").value_or("");
  if (!name.empty() && name != served.name) throw model_not_found(name, served.name);
  refuse_unsupported(fields);
  CompletionRequest request = read_options(api, fields, model);
  const auto length = read_length(fields);

  Generation& generation = request.generation;
  const int fewest_tokens = fewest_tokens_in(body);
  if (const auto refusal = cluster.certain_refusal(generation.priority, fewest_tokens))
    throw ApiError(*refusal);
  generation.prompt = api == Api::chat ? read_messages(fields, model) : read_prompt(fields, model);
  generation.max_new_tokens =
      fit_answer(api, length, static_cast<int>(generation.prompt.size()), served.max_total_tokens);
  return request;
}

}  // namespace baton::http
