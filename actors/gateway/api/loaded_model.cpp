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
  if (!chat_template) return;
  dialect = model::choose_dialect(*chat_template, served.tool_call_parser, served.reasoning_parser);
  can_reason = dialect.thinks || model::choose_dialect(*chat_template, "none", "auto").thinks;
  has_special_markers = model::has_special_markers(tokenizer, dialect);
}

}  // namespace baton::http
