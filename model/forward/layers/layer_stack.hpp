// All the layers of a model and of its draft head: their mixers and MLPs, and the residual between them.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "model/forward/layers/feed_forward.hpp"
#include "model/forward/layers/layer_inputs.hpp"
#include "model/forward/layers/mixer.hpp"

namespace baton::model {

class LayerStack {
 public:
  using Mixers = std::map<Mixer, std::unique_ptr<MixerLayers>>;

  explicit LayerStack(const Rank& rank);

  // Leaves the first layer's input in normed().
  void begin(const kernels::Matrix& embedding, kernels::StepTokens tokens, int count);
  // Runs the rest of a layer on what its mixer gave, and leaves the next layer's input in normed().
  void finish_layer(int layer, kernels::StepTokens tokens, kernels::Activations mixed);
  // Drops all but these tokens, as Residual::keep() does.
  void keep_tokens(const std::int32_t* tokens, int count);

  const Mixers& mixers() const { return mixers_; }
  MixerLayers& mixer_of(int layer) const { return *mixers_.at(rank_.spec.parts[layer].mixer); }
  AttentionLayers& attention_of(int layer) const { return dynamic_cast<AttentionLayers&>(mixer_of(layer)); }
  Residual& residual() { return residual_; }
  kernels::Activations normed(int tokens) const { return normed_.first(tokens); }
  // What a block adds to the residual. Between layers it is free for other uses.
  kernels::Activations update(int tokens) const { return update_.first(tokens); }

 private:
  const Rank& rank_;
  Mixers mixers_;
  Residual residual_;
  FeedForwardLayers feed_forward_;
  std::optional<LayerInputs> layer_inputs_;
  kernels::Activations normed_;
  kernels::Activations update_;
};

}  // namespace baton::model
