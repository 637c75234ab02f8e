// The served model, with the files that turn its text into tokens and back.
#pragma once

#include <optional>
#include <vector>

#include "actors/front/gateway/http/settings.hpp"
#include "actors/front/gateway/translate/translation.hpp"
#include "model/text/grammar/grammar_service.hpp"
#include "model/text/reply/dialect.hpp"
#include "model/text/template/chat_template.hpp"
#include "model/text/tokenizer/generation_defaults.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::http {

// Shared as const between threads.
struct LoadedModel {
  explicit LoadedModel(ServedModel model);

  ServedModel served;
  model::Tokenizer tokenizer;
  std::optional<model::ChatTemplate> chat_template;
  model::GenerationDefaults defaults;
  model::GrammarService grammars;
  model::Dialect dialect;
  ChatTraits traits;
  std::vector<model::Token>
      special_markers;  // A chat's parser gets these even if special tokens are skipped.
};

}  // namespace baton::http
