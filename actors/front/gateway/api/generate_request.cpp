// Reads the body of SGLang's /generate. In a batch, a field is either one value for all prompts, or a list
// with a value for each prompt.
#include <fmt/core.h>

#include <climits>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/content_format.hpp"
#include "actors/front/gateway/api/options.hpp"
#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/api/request.hpp"
#include "actors/front/gateway/api/unsupported.hpp"
#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr int usual_new_tokens = 128;
constexpr std::size_t max_repeated_bytes = 8 << 20;

constexpr const char* fields_of_a_prompt[] = {"sampling_params",  "rid",       "return_logprob",
                                              "top_logprobs_num", "extra_key", "logprob_start_len",
                                              "cache_salt",       "priority",  "deadline_ms"};

// The body's fields for the prompt at `index`.
Json item_of(const Fields& body, std::size_t index, std::size_t prompts, const ServedModel& served) {
  Json item = {{"sampling_params", Json::object()}};
  for (const char* field : fields_of_a_prompt) {
    const Json* value = body.find(field);
    if (value == nullptr) continue;
    if (value->is_array() && value->size() != prompts) {
      throw invalid_field(field, fmt::format("has {} items, for {} prompts", value->size(), prompts));
    }
    item[field] = value->is_array() ? (*value)[index] : *value;
  }
  if (Json& sampling = item["sampling_params"]; sampling.is_object()) {
    const Json preferred = Json::parse(served.preferred_sampling_params);
    for (const auto& [key, value] : preferred.items()) {
      // Leave max_new_tokens to read_item_options().
      if (key != "max_new_tokens") sampling.emplace(key, Json(value));
    }
  }
  return item;
}

bool differs_by_prompt(const Fields& body) {
  return std::ranges::any_of(fields_of_a_prompt, [&](const char* field) {
    return body.find(field) != nullptr && body.find(field)->is_array();
  });
}

// If any field differs by prompt, the shared fields are copied and read again for each prompt, so their total
// size is limited.
void check_shared_size(const Fields& body, std::size_t prompts) {
  for (const char* field : fields_of_a_prompt) {
    const Json* value = body.find(field);
    if (value == nullptr || value->is_array() || value->dump().size() * prompts <= max_repeated_bytes)
      continue;
    throw invalid_field(field, fmt::format("is repeated for {} prompts, which may take {} MiB", prompts,
                                           max_repeated_bytes >> 20));
  }
}

// All that a question has besides its prompt.
struct ItemOptions {
  std::shared_ptr<Options> options;
  Length length;
  int logprobs_from = -1;
  std::string id;
};

// The default for max_new_tokens. Unlike a request's own value, the default is lowered if the context is too
// short for it.
std::optional<int> usual_length(const ServedModel& served) {
  const Json preferred = Json::parse(served.preferred_sampling_params);
  if (!preferred.contains("max_new_tokens")) return usual_new_tokens;
  return Fields(preferred).integer("max_new_tokens", 0, INT_MAX);
}

ItemOptions read_item_options(const Fields& item, const LoadedModel& model) {
  const Fields sampling = item.required_object("sampling_params");
  refuse_unsupported(Api::generate, sampling);
  if (sampling.find("max_tokens") != nullptr) {
    throw unsupported_field(sampling.path_of("max_tokens"), "here it is 'max_new_tokens'");
  }
  ItemOptions item_options{
      .options = std::make_shared<Options>(read_options(Api::generate, item, sampling, model)),
      .length = {sampling.path_of("max_new_tokens"), sampling.integer("max_new_tokens", 0, INT_MAX)},
      .id = read_id(item.find("rid"))};
  // Here null differs from absent: it asks for as many tokens as fit.
  if (!sampling.json().contains("max_new_tokens")) item_options.length.usual = usual_length(model.served);
  constrain(*item_options.options, {.content_format = read_content_format(sampling)}, model);
  if (!item.boolean("return_logprob").value_or(false)) return item_options;
  const int top = item.integer("top_logprobs_num", 0, model::max_top_logprobs).value_or(0);
  ask_for_logprobs(*item_options.options, top, model.served);
  item_options.logprobs_from = item.integer("logprob_start_len", -1, INT_MAX).value_or(-1);
  return item_options;
}

Question ask(Prompt prompt, const ItemOptions& item_options, const ServedModel& served) {
  const auto prompt_tokens = static_cast<int>(prompt.tokens.size());
  if (item_options.logprobs_from > prompt_tokens) {
    throw invalid_field("logprob_start_len", fmt::format("is past the prompt's {} tokens", prompt_tokens));
  }
  Question question{.options = item_options.options, .prompt = std::move(prompt), .id = item_options.id};
  question.max_new_tokens = fit_answer(item_options.length, question, served);
  if (item_options.logprobs_from >= 0 && item_options.logprobs_from < prompt_tokens) {
    question.report_from = item_options.logprobs_from;
  }
  return question;
}

}  // namespace

void check_preferred_sampling(const LoadedModel& model) {
  const Json item = {{"sampling_params", Json::parse(model.served.preferred_sampling_params)}};
  try {
    read_item_options(Fields(item), model);
  } catch (const ApiError& error) {
    throw std::runtime_error(fmt::format("model.preferred_sampling_params: {}", error.what()));
  }
}

CompletionRequest read_generate_request(const Fields& body, const PromptReader& reader) {
  const LoadedModel& model = reader.model();
  const bool has_ids = body.find("input_ids") != nullptr;
  if (has_ids == (body.find("text") != nullptr)) {
    throw invalid_field("text", "or 'input_ids' is required, and only one of them");
  }
  const std::string field = has_ids ? "input_ids" : "text";
  CompletionRequest request{
      .api = Api::generate,
      .delivery = {.stream = body.boolean("stream").value_or(false),
                   .text_in_logprobs = body.boolean("return_text_in_logprobs").value_or(false),
                   .is_batch = is_list_of_prompts(*body.find(field))}};

  std::vector<Prompt> prompts = reader.read(field);
  const bool shares_options = !differs_by_prompt(body);
  if (!shares_options) check_shared_size(body, prompts.size());
  ItemOptions item_options;
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    if (index == 0 || !shares_options)
      item_options = read_item_options(Fields(item_of(body, index, prompts.size(), model.served)), model);
    request.questions.push_back(ask(std::move(prompts[index]), item_options, model.served));
    if (item_options.options->samples > 1) request.delivery.is_batch = true;
  }
  return request;
}

}  // namespace baton::http
