// Hyper-connections, where a token's residual is several strands. The rules of kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

inline constexpr int max_hc_streams = 4;

// How a block's output and the old strands make the new ones.
struct HcMix {
  std::array<float, max_hc_streams> of_update;                              // [to]
  std::array<std::array<float, max_hc_streams>, max_hc_streams> of_stream;  // [from][to]
};

// output = norm(the weighted sum of the strands). With n strands, a token has n logits for those weights,
// then n and n * n for its mix. Each is divided by the RMS of all its strands, times its part's scale, plus
// its bias.
//
// The weights are sigmoid + epsilon, and the update's are 2 sigmoid. The square is a softmax along each row,
// plus epsilon; then Sinkhorn's rounds divide its columns, rows, columns... by their sums plus epsilon.
struct MergeHcStreams {
  Activations hc_streams;  // [tokens][count][the output's width]
  int count = 0;
  Activations logits;
  const float* scales = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  int rounds = 0;  // How often the columns are divided.
  Norm norm;
  Activations output;
  HcMix* mixes = nullptr;  // [tokens]. Null after the last block, which has only the first n logits.
};

struct UpdateHcStreams {
  Activations hc_streams;
  int count = 0;
  Activations update;
  const HcMix* mixes = nullptr;
};

// From one block to the next: UpdateHcStreams, the GEMM that makes `merge.logits`, and then the merge. A
// device that fuses them may leave those logits unwritten.
struct AdvanceHcStreams {
  Activations update;  // None before the first block.
  const HcMix* mixes = nullptr;
  Matrix logit_weights;  // In f32.
  MergeHcStreams merge;
};

}  // namespace baton::kernels
