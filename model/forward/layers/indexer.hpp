// DeepSeek-V4's indexer, in every layer with short blocks. Its top-k picks the blocks that a token attends
// to.
//
// Every rank has all the indexer's weights and keys. Ranks split a step's tokens and not the heads, so no
// score is a sum over ranks, and what the ranks exchange does not grow with the context.
#pragma once

#include "model/forward/layers/compressor.hpp"

namespace baton::model {

class Indexer {
 public:
  explicit Indexer(const Rank& rank);

  void add_layer(const std::string& prefix);

  // Stores the new keys, and returns the picked blocks as [tokens][CompressedSpec::index_top_k].
  const std::int32_t* pick(const StepPlan& plan, int index, kernels::Activations normed,
                           kernels::Activations low_queries) const;

 private:
  struct Layer {
    kernels::Matrix query;
    kernels::Matrix head_weights;
  };

  kernels::IndexKeys layer_keys(int index) const;
  void pick_for(Range tokens, const StepPlan& plan, int index, kernels::Activations normed,
                kernels::Activations low_queries) const;

  const Rank& rank_;
  const CompressedSpec& shape_;
  int key_width_;
  Compressor compressor_;
  kernels::Activations queries_;
  kernels::Activations head_weights_;
  std::int32_t* picks_;
  std::vector<Layer> layers_;
};

}  // namespace baton::model
