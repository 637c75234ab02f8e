// The MLP block of every layer: a dense MLP, a MoE, or in Gemma 4 both side by side.
#pragma once

#include <map>
#include <optional>

#include "model/forward/layers/moe.hpp"
#include "model/forward/layers/residual.hpp"

namespace baton::model {

class FeedForwardLayers {
 public:
  FeedForwardLayers(const Rank& rank, const Residual& residual);

  // Leaves the block's output, summed over the ranks, in `update`. Returns a bias that the caller still has
  // to add, or null. It may overwrite `normed`.
  const float* run(int layer, kernels::StepTokens tokens, kernels::Activations normed,
                   kernels::Activations update) const;

 private:
  struct SideNorms {
    kernels::Norm router;
    kernels::Norm experts_input;
    kernels::Norm experts_output;
    kernels::Norm dense_output;
  };

  void add_layer(int layer);
  void add_side_experts(int layer, const std::string& prefix);
  void run_side_experts(int layer, kernels::StepTokens tokens, kernels::Activations normed,
                        kernels::Activations update) const;

  const Rank& rank_;
  const Residual& residual_;
  std::map<FeedForward, Mlp> dense_;  // One for each width.
  std::optional<MoeLayers> experts_;
  std::map<int, SideNorms> side_norms_;
  kernels::Activations router_input_;
  kernels::Activations experts_update_;
};

}  // namespace baton::model
