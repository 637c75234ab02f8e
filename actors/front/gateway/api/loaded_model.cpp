#include "actors/front/gateway/api/loaded_model.hpp"

#include <spdlog/spdlog.h>

#include <utility>

#include "actors/front/gateway/api/conversation.hpp"
#include "actors/front/gateway/api/request.hpp"

namespace baton::http {

LoadedModel::LoadedModel(ServedModel model)
    : served(std::move(model)),
      tokenizer(served.folder),
      chat_template(model::ChatTemplate::load(served.folder, served.chat_template)),
      defaults(model::read_generation_defaults(served.folder, tokenizer)),
      grammars(tokenizer, served.vocab_size, [](const std::string& line) { spdlog::warn("{}", line); }) {
  if (!served.has_own_sampling) defaults = {.end_tokens = defaults.end_tokens};
  // SGLang does not read do_sample.
  if (served.sglang_compatible) defaults.sampling.temperature = defaults.stated_temperature;
  // A mistake in the config must not become a 400 for each client.
  check_preferred_sampling(*this);
  if (!chat_template) return;
  check_template_arguments(*this);
  dialect = model::choose_dialect(*chat_template, served.tool_call_parser, served.reasoning_parser);
  traits = find_chat_traits(*this);
  special_markers = model::special_markers(tokenizer, dialect);
}

}  // namespace baton::http
