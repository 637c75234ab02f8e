// A request's logits options: the penalties, biases and grammar that change the logits before a token is
// sampled.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/sampling/token.hpp"

namespace baton::model {

struct TokenBias {
  Token token = 0;
  float bias = 0;
};

// If the model is still reasoning once its answer has `tokens` tokens, its next token is `close`.
struct ReasoningBudget {
  int tokens = 0;
  Token open = 0;
  Token close = 0;
  bool starts_open = false;  // The prompt has opened the reasoning.
};

// The options' effect depends only on the sequence's tokens, so it is the same after a hand-off or a
// failover.
struct LogitsOptions {
  // For the answer's tokens, and with `repetition_counts_prompt` the prompt's too.
  float repetition_penalty = 1;
  float presence_penalty = 0;  // For the answer's tokens.
  float frequency_penalty = 0;
  std::vector<TokenBias> biases;  // At most one for each token of the vocabulary.
  int min_tokens = 0;             // No end token is sampled until the answer has this many tokens.
  std::string grammar;            // From GrammarCompiler::compile(), or empty.
  bool repetition_counts_prompt = true;
  std::optional<ReasoningBudget> reasoning_budget;
};

}  // namespace baton::model
