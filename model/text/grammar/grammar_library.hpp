// A rank's cache of loaded grammars. It makes the token filter that constrains each request's output.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/sampling/logits_processor.hpp"

namespace baton::model {

class GrammarLibrary {
 public:
  // Runs a grammar's loading soon, on another thread. A filter that needs the grammar sooner loads it itself.
  using Prepare = std::function<void(std::function<void()>)>;

  // The folder's tokenizer is read only when the first grammar comes.
  GrammarLibrary(const std::filesystem::path& model_folder, int vocab_size, Prepare prepare);
  ~GrammarLibrary();

  // Returns at once. If the grammar becomes too costly to follow, the filter allows nothing from there on.
  // It allows nothing at all if the grammar is tagged with another grammar_format.
  std::unique_ptr<TokenFilter> follow(const std::string& compiled, const std::vector<Token>& end_tokens);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace baton::model
