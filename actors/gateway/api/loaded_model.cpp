#include "actors/gateway/api/loaded_model.hpp"

#include <utility>

namespace baton::http {

LoadedModel::LoadedModel(ServedModel model)
    : served(std::move(model)),
      tokenizer(served.folder),
      chat_template(model::ChatTemplate::load(served.folder, served.chat_template)),
      defaults(model::read_generation_defaults(served.folder, tokenizer)),
      grammars(tokenizer, served.vocab_size) {
  if (!served.has_own_sampling) defaults = {.end_tokens = defaults.end_tokens};
  // SGLang does not read do_sample.
  if (served.sglang_compatible) defaults.sampling.temperature = defaults.stated_temperature;
  if (!chat_template) return;
  dialect = model::choose_dialect(*chat_template, served.tool_call_parser, served.reasoning_parser);
  has_special_markers = model::has_special_markers(tokenizer, dialect);
}

}  // namespace baton::http
