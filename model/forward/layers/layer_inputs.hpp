// Gemma 4's per-layer embeddings. Each token has a short vector for every layer, which multiplies the inner
// channels of one more small MLP at the layer's end. Every rank does the same work.
#pragma once

#include <vector>

#include "model/forward/layers/residual.hpp"

namespace baton::model {

class LayerInputs {
 public:
  LayerInputs(const Rank& rank, const Residual& residual);

  // Makes the vectors of all layers, while the residual still holds the tokens' embeddings.
  void begin(kernels::StepTokens tokens);
  // Drops the tokens that the residual has dropped.
  void keep();
  // `input` is the residual, without a norm.
  void run(int layer, kernels::Activations input, kernels::Activations update) const;

 private:
  struct Layer {
    kernels::Matrix gate;
    kernels::Matrix down;
  };

  const Rank& rank_;
  const Residual& residual_;
  int width_;  // Of one layer's vector.
  kernels::Matrix table_;
  kernels::Matrix projection_;
  kernels::Norm norm_;
  const float* table_scale_;
  const float* sum_scale_;
  std::vector<Layer> layers_;

  kernels::Activations embeddings_;
  kernels::Activations projected_;  // [tokens][layers][width], as the next two are.
  kernels::Activations all_;
  kernels::Activations kept_;
  kernels::Activations gates_;
  kernels::Activations inner_;
  kernels::Activations current_;  // The current step's vectors.
};

}  // namespace baton::model
