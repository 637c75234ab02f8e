// One kind of DeepSeek-V4's KV compressors, in every layer that has that kind. It makes one cached row from
// each block of tokens. Every rank does the same work.
#pragma once

#include <vector>

#include "model/forward/layers/state_inputs.hpp"

namespace baton::model {

class Compressor {
 public:
  // `stream` is the index, in the cache layout, of the compressor's rows and of its running sums.
  Compressor(const Rank& rank, int stream, int block_tokens, int row_dim);

  // Returns the layer's index among those of this kind.
  int add_layer(const std::string& prefix);

  // Each token that ends a block gets the block's row, after the norm and RoPE.
  kernels::Activations compress(const StepPlan& plan, int index, kernels::Activations normed) const;

  // As MixerLayers::keep().
  void keep(const StepPlan& plan) const;

  int stream() const { return stream_; }

 private:
  struct Layer {
    kernels::Matrix value;
    kernels::Matrix gate;
    const float* gate_bias = nullptr;
    kernels::Norm norm;
  };

  void add_to_sums(const StepPlan& plan, int index) const;
  bool overlaps() const { return block_tokens_ == kernels::index_block_tokens; }
  int halves() const { return overlaps() ? 2 : 1; }

  const Rank& rank_;
  int stream_;
  int block_tokens_;
  int row_dim_;
  kernels::Activations rows_;
  StateInputs values_;
  StateInputs gates_;
  std::vector<Layer> layers_;
};

}  // namespace baton::model
