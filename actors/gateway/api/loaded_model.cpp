#include "actors/gateway/api/loaded_model.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "actors/gateway/api/conversation.hpp"
#include "actors/gateway/api/request.hpp"
#include "actors/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// A mistake in the config must not become a 400 for each client.
template <class Check>
void check_config_key(const char* key, const Check& check) {
  try {
    check();
  } catch (const ApiError& error) {
    throw std::runtime_error(fmt::format("model.{}: {}", key, error.what()));
  }
}

}  // namespace

LoadedModel::LoadedModel(ServedModel model)
    : served(std::move(model)),
      tokenizer(served.folder),
      chat_template(model::ChatTemplate::load(served.folder, served.chat_template)),
      defaults(model::read_generation_defaults(served.folder, tokenizer)),
      grammars(tokenizer, served.vocab_size) {
  if (!served.has_own_sampling) defaults = {.end_tokens = defaults.end_tokens};
  // SGLang does not read do_sample.
  if (served.sglang_compatible) defaults.sampling.temperature = defaults.stated_temperature;
  check_config_key("preferred_sampling_params", [this] { check_preferred_sampling(*this); });
  check_config_key("chat_template_kwargs",
                   [this] { check_template_arguments(Fields(Json::parse(served.chat_template_kwargs))); });
  if (!chat_template) return;
  dialect = model::choose_dialect(*chat_template, served.tool_call_parser, served.reasoning_parser);
  has_special_markers = model::has_special_markers(tokenizer, dialect);
}

}  // namespace baton::http
