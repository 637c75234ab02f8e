// Compiles grammars for a server that has many threads, in helper processes, and remembers the results.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "model/text/grammar/grammar_helper.hpp"
#include "model/text/grammar/schema/errors.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// Safe from any thread.
class GrammarService {
 public:
  using Warn = std::function<void(const std::string& line)>;

  // The tokenizer outlives this.
  GrammarService(const Tokenizer& tokenizer, int vocab_size, Warn warn);
  ~GrammarService();

  // As GrammarCompiler::compile(). Throws another error than GrammarError if no helper works. Nothing if the
  // terms stopped it.
  std::optional<std::string> compile(const std::string& structural_tag, const CompileTerms& terms = {}) const;
  // If compile() would answer from its cache: the size of the result, or 0 for a refusal. Otherwise nothing.
  std::optional<std::size_t> known_size(const std::string& structural_tag,
                                        const std::string& scope = {}) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace baton::model
