// The interface of one kind of mixer (attention or a delta net), in every layer that has that kind, on one
// rank. Ranks split the heads.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "model/forward/layers/rank.hpp"

namespace baton::model {

class MixerLayers {
 public:
  virtual ~MixerLayers() = default;

  // Stores these tokens' KV or state, and returns the input of the layer's output projection.
  virtual kernels::Activations mix(const StepPlan& plan, int layer, kernels::Activations normed) = 0;
  // Called with the whole step's plan, once no further layer will run.
  virtual void end_step(const StepPlan& /*plan*/) {}
  // After a step with drafts, and StepPlan::keep(): adds the kept tokens to the state of every layer.
  virtual void keep(const StepPlan& /*plan*/) {}

  // The rank's columns of the output projection, and the slices of those columns.
  const Linear& output(int layer) const { return outputs_.at(layer); }
  std::span<const int> output_slices() const { return output_slices_; }

 protected:
  std::map<int, Linear> outputs_;
  std::vector<int> output_slices_;
};

// A mixer that a draft head may have. The head stores KV for every token, and attends only when it guesses,
// so it takes the two halves of mix() separately.
class AttentionLayers : public MixerLayers {
 public:
  virtual void store(const StepPlan& plan, int layer, kernels::Activations normed) = 0;
  virtual kernels::Activations attend(const StepPlan& plan, int layer, kernels::Activations normed) = 0;
};

std::unique_ptr<MixerLayers> make_gqa(const Rank& rank, Mixer mixer);  // With or without a window.
std::unique_ptr<MixerLayers> make_delta_net(const Rank& rank);
std::unique_ptr<MixerLayers> make_mla(const Rank& rank, Mixer mixer);  // Sparse or not.
std::unique_ptr<MixerLayers> make_compressed_attention(const Rank& rank);

}  // namespace baton::model
