// What a request does to the logits before a token is drawn from them.
#pragma once

#include <string>
#include <vector>

#include "model/sampling/token.hpp"

namespace baton::model {

struct TokenBias {
  Token token = 0;
  float bias = 0;
};

// Its effect depends on the sequence's tokens alone, so it is the same after a hand-off or a failover.
struct LogitsOptions {
  float repetition_penalty = 1;  // For the tokens of the answer, and as a rule those of the prompt.
  float presence_penalty = 0;    // For those of the answer.
  float frequency_penalty = 0;
  std::vector<TokenBias> biases;  // At most one for each token of the vocabulary.
  int min_tokens = 0;             // No end token is drawn until the answer has this many tokens.
  std::string grammar;            // From GrammarCompiler::compile(), or empty.
  bool repetition_counts_prompt = true;
};

}  // namespace baton::model
