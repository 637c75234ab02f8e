// The served model, with the files that turn its text into tokens and back.
#pragma once

#include <optional>
#include <utility>

#include "actors/gateway/http/server.hpp"
#include "model/text/chat_template.hpp"
#include "model/text/generation_defaults.hpp"
#include "model/text/tokenizer.hpp"

namespace baton::http {

// Shared as const between threads.
struct LoadedModel {
  explicit LoadedModel(ServedModel model)
      : served(std::move(model)),
        tokenizer(served.folder),
        chat_template(model::ChatTemplate::load(served.folder)),
        defaults(model::read_generation_defaults(served.folder, tokenizer)) {}

  ServedModel served;
  model::Tokenizer tokenizer;
  std::optional<model::ChatTemplate> chat_template;
  model::GenerationDefaults defaults;
};

}  // namespace baton::http
