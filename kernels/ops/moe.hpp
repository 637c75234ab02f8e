// The operations of a mixture of experts. The rules of kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

inline constexpr int max_experts = 1024;
inline constexpr int max_expert_picks = 32;
inline constexpr int max_expert_groups = 32;

// Keeps the weights finite if every score is 0.
inline constexpr float least_total_score = 1e-20F;

enum class Scoring : std::uint8_t { softmax, sigmoid, root_of_softplus };

struct RoutingRule {
  Scoring scoring = Scoring::softmax;
  int experts = 0;
  int picks = 0;
  // Experts form equal groups, each worth its two best. Picks come only from the best groups.
  int groups = 1;
  int kept_groups = 1;
  bool normalizes = false;  // The weights then add up to `scale`.
  float scale = 1;
};

struct ExpertChoice {
  std::int32_t expert = 0;
  float weight = 0;
};

// Picks each token's best experts, of equals the lower, and weighs them by their scores.
struct Route {
  Activations scores;  // Logits, which it overwrites.
  RoutingRule rule;
  const float* bias = nullptr;   // Counts in the choice, but not in the weights.
  const float* table = nullptr;  // [vocabulary][picks]. Where given, it names the experts.
  StepTokens tokens;
  ExpertChoice* choices = nullptr;  // [tokens][picks]
};

// output[t] = the weighted sum of the gated MLPs of those of its choices that are this rank's. Each slice of
// experts is summed in the order of the choices, and the slices are added as in Matmul.
struct Moe {
  Activations input;
  const ExpertChoice* choices = nullptr;
  int picks = 0;
  int first_expert = 0;
  int experts = 0;
  std::span<const int> slice_ends;  // In experts from the first.
  Matrix gate_up;                   // The experts' rows, one after another.
  Matrix down;
  float limit = std::numeric_limits<float>::infinity();
  const float* addends = nullptr;  // Where given: for each slice, what its sum starts from, as in `output`.
  Activations output;

  // Working memory.
  Activations inner;  // A row for each choice.
  Activations results;
  std::int32_t* grouping = nullptr;  // [experts + 1 + choices]

  int all_experts = 1;  // Of every rank. A GPU sizes its tiles by it, which changes no bit.

  // Counted from the first, or -1 for another rank's.
  constexpr int own_expert(int choice) const {
    const int expert = choices[choice].expert - first_expert;
    return expert >= 0 && expert < experts ? expert : -1;
  }

  constexpr Gemm gate_up_of(int expert) const {
    const int rows = 2 * inner.width;
    return {.input = input,
            .weights = gate_up.row_range(expert * rows, rows),
            .gated = true,
            .output = inner,
            .limit = limit};
  }

  constexpr Gemm down_of(int expert) const {
    return {
        .input = inner, .weights = down.row_range(expert * results.width, results.width), .output = results};
  }

  constexpr const float* addend(int slice, int token) const {
    return addends + (static_cast<std::ptrdiff_t>(slice) * output.rows + token) * output.width;
  }
};

}  // namespace baton::kernels
