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
  explicit GrammarMatcher(const grammar::Loaded& grammar);

  // False if the grammar does not allow the token.
  bool advance(Token token);
  // Writes a bit for each token of the vocabulary. It knows nothing of end tokens.
  void find_allowed(std::span<std::uint32_t> bits);
  bool is_complete() const { return matcher_.IsCompleted(); }

 private:
  xgrammar::TokenizerInfo vocabulary_;
  std::shared_ptr<xgrammar::Terminals> terminals_;
  std::int64_t saved_work_;  // The work budget that is left for advance().
  std::int64_t saved_mask_work_;
  xgrammar::GrammarMatcher matcher_;
};

}  // namespace baton::model
