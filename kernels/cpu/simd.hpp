// The vectorised kernels, compiled once for each instruction set. Each call is one thread's task.
#pragma once

#include <span>
#include <vector>

#include "kernels/ops.hpp"

namespace baton::kernels::cpu {

// The outputs of one matmul task. Four panels are four streams of memory, and enough independent sums to
// hide the latency of a multiply-add when there is one token.
inline constexpr int strip_panels = 4;
inline constexpr int strip_rows = strip_panels * panel_rows;

// 6 tokens by 2 vectors is 12 accumulators, which leaves AVX2 two registers for weights, one to broadcast
// and one for a mask.
inline constexpr int tile_tokens = 6;

struct SimdKernels {
  const char* name;
  void (*add_norm)(const AddNorm& op, int token);
  void (*matmul)(const Matmul& op, int strip, int first_token, int tokens);
  void (*rotate_and_store)(const RotateAndStore& op, int token);
  void (*attention)(const Attention& op, const QueryBlock& block, int kv_head);

  // Clamps to `logit_limit` in place, and returns the highest.
  float (*clamp_logits)(std::span<float> logits);
  // weights = exp((logits - highest) * scale). Returns their sum. The size is padded.
  float (*exponentiate)(std::span<const float> logits, float highest, float scale, float* weights);
};

// Those that this CPU can run, best first.
std::vector<const SimdKernels*> supported_kernels();

}  // namespace baton::kernels::cpu
