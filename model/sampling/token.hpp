// Tokens, a request's sampling parameters, and a sampled token with its logprobs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace baton::model {

using Token = std::int32_t;

inline constexpr int max_top_logprobs = 128;

struct Sampling {
  float temperature = 1;  // 0 is greedy.
  float top_p = 1;
  int top_k = 0;    // 0 keeps every token.
  float min_p = 0;  // Drops the tokens that are less likely than this share of the likeliest.
  // How many of the likeliest tokens to report beside the chosen one. Unset: no logprobs at all.
  std::optional<int> top_logprobs;
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;  // Of the model's own distribution, before temperature and truncation.

  bool operator==(const TokenLogprob&) const = default;
};

struct SampledToken {
  Token token = 0;
  float logprob = 0;              // Set only when logprobs were asked for.
  std::vector<TokenLogprob> top;  // Likeliest first; ties go to the lower token.

  bool operator==(const SampledToken&) const = default;
};

}  // namespace baton::model
