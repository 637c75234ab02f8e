// The interface of attention (GQA, MLA or DeepSeek-V4's) in all of a model's layers, on one rank. Ranks split
// the heads.
#pragma once

#include <memory>
#include <vector>

#include "model/forward/layers/rank.hpp"

namespace baton::model {

class AttentionLayers {
 public:
  virtual ~AttentionLayers() = default;

  // Stores these tokens' KV, attends, and returns the input of the layer's output projection.
  virtual kernels::Activations attend(const StepPlan& plan, int layer, kernels::Activations normed) = 0;

  // The rank's columns of the output projection, and the slices of those columns.
  const Linear& output(int layer) const { return outputs_[layer]; }
  std::span<const int> output_slices() const { return output_slices_; }

 protected:
  std::vector<Linear> outputs_;
  std::vector<int> output_slices_;
};

std::unique_ptr<AttentionLayers> make_gqa(const Rank& rank);
std::unique_ptr<AttentionLayers> make_mla(const Rank& rank);
std::unique_ptr<AttentionLayers> make_compressed_attention(const Rank& rank);

}  // namespace baton::model
