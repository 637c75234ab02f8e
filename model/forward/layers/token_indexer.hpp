// The indexer of sparse MLA (DeepSeek-V3.2 and GLM-5), which has a key for every token.
#pragma once

#include <map>

#include "model/forward/layers/indexer.hpp"

namespace baton::model {

class TokenIndexer {
 public:
  explicit TokenIndexer(const Rank& rank);

  // Does nothing for a layer that shares the picks of an earlier layer.
  void add_layer(int layer, const std::string& prefix);

  void store(const StepPlan& plan, int layer, kernels::Activations normed) const;
  // Call it for every layer of a step, in order. Returns the picked positions, as Indexer::pick() does.
  const std::int32_t* pick(const StepPlan& plan, int layer, kernels::Activations normed,
                           kernels::Activations low_queries);

 private:
  struct Layer {
    int index = 0;  // Among the layers with an indexer.
    kernels::Matrix key;
    kernels::Norm norm;
    const float* norm_bias = nullptr;
  };

  const std::int32_t* repeat_picks(const StepPlan& plan) const;

  const Rank& rank_;
  Indexer indexer_;
  kernels::Activations keys_;
  std::map<int, Layer> layers_;
  std::int32_t* last_picks_ = nullptr;
  kernels::Activations repeated_picks_;  // For StepPlan::picking_tokens.
};

}  // namespace baton::model
