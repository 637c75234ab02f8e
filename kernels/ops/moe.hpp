// The operations of a MoE (mixture of experts): routing and the experts' MLPs. The rules of
// kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

inline constexpr int max_experts = 1024;
inline constexpr int max_experts_per_token = 32;
inline constexpr int max_expert_groups = 32;

// Keeps the weights finite if every score is 0.
inline constexpr float least_total_score = 1e-20F;

enum class Scoring : std::uint8_t { softmax, sigmoid, root_of_softplus };

struct RoutingRule {
  Scoring scoring = Scoring::softmax;
  int experts = 0;
  int picks = 0;
  // Group-limited routing. Experts form equal groups, and a group's score is the sum of its two best scores.
  // A token's experts come only from the `top_k_groups` best groups.
  int groups = 1;
  int top_k_groups = 1;
  bool normalizes = false;  // If set, a token's weights add up to `scale`.
  float scale = 1;
  float logit_scale = 1;  // Multiplies the router's logits.
};

struct ExpertChoice {
  std::int32_t expert = 0;
  float weight = 0;
};

// The router's top-k: picks each token's best experts, and weighs them by their scores. If scores tie, the
// lower expert wins.
struct Route {
  Activations scores;  // The router's logits, which the operation overwrites.
  RoutingRule rule;
  const float* bias = nullptr;   // Added to the scores to choose experts, but not to weigh them.
  const float* table = nullptr;  // [vocabulary][picks]. If given, the token's id decides its experts.
  StepTokens tokens;
  ExpertChoice* choices = nullptr;       // [tokens][picks]
  const float* expert_scales = nullptr;  // If given, a chosen expert's weight is multiplied by its scale.
};

// output[t] = the weighted sum of the SwiGLU MLPs of the experts that token t chose and this rank holds. A
// choice is one pair of a token and an expert. Each slice of experts is summed in the order of the choices,
// and the slices are added as a tree, as in Gemm.
struct Moe {
  Activations input;
  const ExpertChoice* choices = nullptr;
  int picks = 0;
  int first_expert = 0;
  int experts = 0;
  std::span<const int> slice_ends;  // Counted in experts, from `first_expert`.
  Matrix gate_up;                   // The experts' rows, one after another.
  Matrix down;
  Glu glu;
  // Optional, [slice][token][width]: the value at which each slice's sum starts.
  const float* addends = nullptr;
  Activations output;

  // Working memory.
  Activations inner;  // A row for each choice.
  Activations results;
  std::int32_t* grouping = nullptr;  // [experts + 1 + choices]

  int all_experts = 1;  // The experts of all ranks. A GPU sizes its tiles by this, which changes no bit.

  // Optional, with a value for each row of `gate_up` and of `down`.
  const float* gate_up_bias = nullptr;
  const float* down_bias = nullptr;
  // Optional. A token's addends are multiplied by the sigmoid of the first value in its row.
  Activations addend_gates;

  // The choice's expert, counted from `first_expert`, or -1 if another rank holds that expert.
  constexpr int own_expert(int choice) const {
    const int expert = choices[choice].expert - first_expert;
    return expert >= 0 && expert < experts ? expert : -1;
  }

  constexpr Gemm gate_up_of(int expert) const {
    const int rows = 2 * inner.width;
    return {.input = input,
            .weights = gate_up.row_range(expert * rows, rows),
            .bias = gate_up_bias != nullptr ? gate_up_bias + std::ptrdiff_t{expert} * rows : nullptr,
            .swiglu = true,
            .output = inner,
            .glu = glu};
  }

  constexpr Gemm down_of(int expert) const {
    return {.input = inner,
            .weights = down.row_range(expert * results.width, results.width),
            .bias = down_bias != nullptr ? down_bias + std::ptrdiff_t{expert} * results.width : nullptr,
            .output = results};
  }

  constexpr const float* addend(int slice, int token) const {
    return addends + (static_cast<std::ptrdiff_t>(slice) * output.rows + token) * output.width;
  }
};

}  // namespace baton::kernels
