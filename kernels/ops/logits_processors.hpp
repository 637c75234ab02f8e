// The logits processors, which change logits before sampling: penalties, logit biases and token masks.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

inline constexpr int no_token_set = -1;

// The changes to one row of logits. A token set is a bitmask over the vocabulary, named by the index of its
// first word in `ProcessLogits::sets`.
struct LogitsRequest {
  int row = 0;
  // A token set. Its tokens' positive logits are divided by the penalty, and their other logits are
  // multiplied by it.
  int repeated = no_token_set;
  float repetition_penalty = 1;
  // A range of `ProcessLogits::offsets`, added after the penalty. A token has at most one offset.
  int first_offset = 0;
  int offset_count = 0;
  int allowed = no_token_set;  // A token set. If given, no token outside it can be sampled.
};

// Writes the output rows that the requests name. A device calls scale() for every token, and then shift() for
// each offset.
struct ProcessLogits {
  Activations logits;
  int vocab_size = 0;
  const LogitsRequest* requests = nullptr;
  int request_count = 0;
  const std::uint32_t* sets = nullptr;
  const ScoredToken* offsets = nullptr;
  Activations output;

  constexpr void scale(const LogitsRequest& request, int token) const {
    float logit = logits.row(request.row)[token];
    if (request.repeated != no_token_set && has(request.repeated, token)) {
      logit = logit > 0 ? logit / request.repetition_penalty : logit * request.repetition_penalty;
    }
    store(request, token, logit);
  }

  constexpr void shift(const LogitsRequest& request, int index) const {
    const ScoredToken offset = offsets[request.first_offset + index];
    store(request, offset.token, output.row(request.row)[offset.token] + offset.score);
  }

 private:
  constexpr bool has(int set, int token) const { return (sets[set + token / 32] >> token % 32 & 1) != 0; }

  // An allowed token stays far above the masked tokens, even if its logit is NaN.
  constexpr void store(const LogitsRequest& request, int token, float logit) const {
    constexpr float lowest_allowed = -logit_limit / 2;
    const bool is_allowed = request.allowed == no_token_set || has(request.allowed, token);
    const float bounded = logit > lowest_allowed ? logit : lowest_allowed;
    output.row(request.row)[token] = is_allowed ? bounded : -logit_limit;
  }
};

}  // namespace baton::kernels
