// Follows an answer through a compiled grammar, with a bound on the work that each token may take.
#pragma once

#include <xgrammar/matcher.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/text/grammar/schema/compiled.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// The bytes of each token. Special tokens are spelled out like any other.
std::vector<std::string> spellings_of(const Tokenizer& tokenizer, int vocab_size);
// Ids that have no spelling match nothing.
xgrammar::TokenizerInfo grammar_vocabulary(const std::vector<std::string>& spellings, int vocab_size);

// Any call throws if the grammar is too costly at this point, and the matcher is then of no more use.
class GrammarMatcher {
 public:
  // The work that is left for advance(), and for find_allowed().
  struct Budgets {
    std::int64_t tokens = 0;
    std::int64_t masks = 0;
  };

  explicit GrammarMatcher(const grammar::Loaded& grammar);

  // False if the grammar does not allow the token.
  bool advance(Token token);
  // Writes a bit for each token of the vocabulary. It knows nothing of end tokens.
  void find_allowed(std::span<std::uint32_t> bits);
  bool is_complete() const { return matcher_.IsCompleted(); }

  Budgets budgets() const { return budgets_; }
  // Takes the last tokens back. With the budgets from before them, they leave no trace.
  void rewind(int tokens, Budgets budgets) {
    matcher_.Rollback(tokens);
    budgets_ = budgets;
  }

 private:
  xgrammar::TokenizerInfo vocabulary_;
  std::shared_ptr<xgrammar::Terminals> terminals_;
  Budgets budgets_;
  xgrammar::GrammarMatcher matcher_;
};

}  // namespace baton::model
