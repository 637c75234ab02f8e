// The operations of hyper-connections (DeepSeek-V4's mHC), where a token's residual is several streams
// instead of one. The rules of kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

inline constexpr int max_hc_streams = 4;

// One token's mix: the weights with which a block's output and the old streams add up to each new stream.
struct HcMix {
  std::array<float, max_hc_streams> of_update;                              // [to]
  std::array<std::array<float, max_hc_streams>, max_hc_streams> of_stream;  // [from][to]
};

// output = norm(the weighted sum of the streams). With n streams, a token has three groups of logits: n for
// the weights of that sum, n for HcMix::of_update, and n * n for HcMix::of_stream. Each logit is divided by
// the RMS of all the token's streams, multiplied by its group's scale, and then gets its bias.
//
// The sum's weights are sigmoid + epsilon, and `of_update` is 2 * sigmoid. `of_stream` is a softmax along
// each row, plus epsilon. Sinkhorn iterations then divide its columns, rows, columns... by their sums plus
// epsilon.
struct MergeHcStreams {
  Activations hc_streams;  // [tokens][count][the output's width]
  int count = 0;
  Activations logits;
  const float* scales = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  int sinkhorn_iterations = 0;  // Sinkhorn iterations: how often the columns are divided.
  Norm norm;                    // Without a weight, the output is the sum itself.
  Activations output;
  HcMix* mixes = nullptr;  // [tokens]. Null after the last block, which has only the first n logits.
};

struct UpdateHcStreams {
  Activations hc_streams;
  int count = 0;
  Activations update;
  const HcMix* mixes = nullptr;
};

// Goes from one block (attention or MLP) to the next: UpdateHcStreams, the GEMM that makes `merge.logits`,
// and then the merge. A device that fuses the three may leave `merge.logits` unwritten.
struct AdvanceHcStreams {
  Activations update;  // None before the first block.
  const HcMix* mixes = nullptr;
  Matrix logit_weights;  // In f32.
  MergeHcStreams merge;
};

}  // namespace baton::kernels
