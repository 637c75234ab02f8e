// Makes up prompts of a given length, as text or as token ids.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "actors/cli/bench/workload.hpp"

namespace baton::bench {

class PromptMaker {
 public:
  explicit PromptMaker(const Options& options);

  // Different for each client and turn, except where arrivals have the same blocks.
  std::vector<int> token_ids(const Arrival& arrival, int client, int turn) const;

  // One common word for each token. Most tokenizers spell such a word, with its space, as one token.
  std::string text(const Arrival& arrival, int client, int turn) const;

 private:
  std::uint64_t salt_;
  double block_tokens_;
};

}  // namespace baton::bench
