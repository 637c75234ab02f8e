// Loads the routed experts of one layer, however the checkpoint holds them.
#pragma once

#include <string>

#include "model/spec/expert_tensors.hpp"
#include "model/weights/weight_loader.hpp"

namespace baton::model {

// The rank's own experts, one after another. In `gate_up`, the gate's and the up projection's panels
// alternate.
struct ExpertWeights {
  kernels::Matrix gate_up;
  kernels::Matrix down;
  const float* gate_up_bias = nullptr;  // One for each row of `gate_up`.
  const float* down_bias = nullptr;     // One for each row of `down`.
};

// `prefix` ends in "experts.".
ExpertWeights load_experts(WeightLoader& loader, const std::string& prefix, ExpertTensors tensors,
                           int experts, int width, Dimension hidden, Range own);

}  // namespace baton::model
