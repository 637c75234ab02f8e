// The MoE (mixture of experts), in every layer that has one. Every rank routes all tokens, and runs only its
// own experts.
#pragma once

#include <map>
#include <optional>

#include "model/forward/layers/mlp.hpp"
#include "model/weights/expert_weights.hpp"

namespace baton::model {

class MoeLayers {
 public:
  explicit MoeLayers(const Rank& rank);

  void add_layer(int layer, const std::string& prefix);

  // Leaves the rank's partial sum in `update`. In most families `router_input` is `normed`.
  void run(int layer, kernels::StepTokens tokens, kernels::Activations router_input,
           kernels::Activations normed, kernels::Activations update) const;

 private:
  struct Layer {
    Linear router;
    const float* choice_bias = nullptr;
    const float* table = nullptr;
    const float* expert_scales = nullptr;
    ExpertWeights experts;
    kernels::Matrix shared_gate;
  };

  Layer add_router(bool is_hashed, const std::string& prefix) const;

  const Rank& rank_;
  const MoeSpec& shape_;
  Range own_;
  std::vector<int> slice_ends_;
  int most_choices_;
  kernels::Activations scores_;
  kernels::Activations shared_gates_;
  kernels::ExpertChoice* choices_;
  std::int32_t* grouping_;
  kernels::Activations inner_;
  kernels::Activations results_;
  std::optional<Mlp> shared_;
  std::map<int, Layer> layers_;
};

}  // namespace baton::model
