// The MoE (mixture of experts), in every layer that has one. Every rank routes all tokens, and runs only its
// own experts.
#pragma once

#include <map>
#include <optional>

#include "model/forward/layers/mlp.hpp"

namespace baton::model {

class MoeLayers {
 public:
  explicit MoeLayers(const Rank& rank);

  void add_layer(int layer, const std::string& prefix);

  // Leaves the rank's partial sum in `update`.
  void run(int layer, kernels::StepTokens tokens, kernels::Activations normed,
           kernels::Activations update) const;

 private:
  struct Layer {
    kernels::Matrix router;
    const float* bias = nullptr;
    const float* table = nullptr;
    kernels::Matrix gate_up;
    kernels::Matrix down;
  };

  void add_router(Layer& layer, bool is_hashed, const std::string& module) const;
  void add_experts(Layer& layer, const std::string& prefix) const;

  const Rank& rank_;
  const MoeSpec& shape_;
  Range own_;
  std::vector<int> slice_ends_;
  int most_choices_;
  kernels::Activations scores_;
  kernels::ExpertChoice* choices_;
  std::int32_t* grouping_;
  kernels::Activations inner_;
  kernels::Activations results_;
  std::optional<Mlp> shared_;
  std::map<int, Layer> layers_;
};

}  // namespace baton::model
