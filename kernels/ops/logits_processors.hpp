// Changes logits before a draw: penalties, biases and masks.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

inline constexpr int no_token_set = -1;

// A set is a bit for each token, named by the index of its first word in `Steer::sets`.
struct LogitsRequest {
  int row = 0;
  int repeated = no_token_set;  // Their positive logits are divided by the penalty, and others multiplied.
  float repetition_penalty = 1;
  int first_offset = 0;  // Then these are added. No two are for one token.
  int offset_count = 0;
  int allowed = no_token_set;  // If given, no other token can be drawn.
};

// Sets the rows of the output that the requests name, with scale() for every token and then shift() for each
// offset.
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

  // An allowed token stays far above the others, even if its logit is NaN.
  constexpr void store(const LogitsRequest& request, int token, float logit) const {
    constexpr float lowest_allowed = -logit_limit / 2;
    const bool is_allowed = request.allowed == no_token_set || has(request.allowed, token);
    const float bounded = logit > lowest_allowed ? logit : lowest_allowed;
    output.row(request.row)[token] = is_allowed ? bounded : -logit_limit;
  }
};

}  // namespace baton::kernels
