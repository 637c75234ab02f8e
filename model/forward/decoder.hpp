// The model's forward pass on one rank, written once for every model family and every device.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "model/forward/layers/feed_forward.hpp"
#include "model/forward/layers/layer_inputs.hpp"
#include "model/forward/layers/mixer.hpp"

namespace baton::model {

class Decoder {
 public:
  explicit Decoder(const Rank& rank);

  // Stores every token's KV, and leaves the final hidden state of each token whose logits are needed, to
  // sample or to score. The plan's negative tokens are looked up in `last_samples`.
  void forward(const StepPlan& plan, const kernels::SampleResult* last_samples);

  // As MixerLayers::keep().
  void keep(const StepPlan& plan) {
    for (const auto& [kind, layers] : mixers_) layers->keep(plan);
  }

  // After forward(): the final hidden states of the rows that sample, and of one range of the plan's
  // `scored_states`.
  kernels::Activations sampling_states(const StepPlan& plan) const;
  kernels::Activations scoring_states(Range tokens) const {
    return normed_.range(tokens.first, tokens.count);
  }

  // Runs the LM head on at most as many states as logit_table() has rows. Every rank gets all the logits,
  // which are valid until the next call.
  kernels::Activations logits(kernels::Activations states) const;
  kernels::Activations logit_table() const { return logits_; }

 private:
  void add_vocabulary();
  MixerLayers& mixer_of(int layer) const { return *mixers_.at(rank_.spec.parts[layer].mixer); }
  void run_sharing_layers(const StepPlan& plan, int first_layer);
  void finish_layer(int layer, kernels::StepTokens tokens, kernels::Activations mixed);
  kernels::Activations run_head(kernels::Activations states) const;
  bool finishes_every_token(const StepPlan& plan) const;
  kernels::Activations rows_that_sample(const StepPlan& plan, kernels::Activations all) const;

  const Rank& rank_;
  // Each rank's share of the vocabulary. It is the same size on every rank, so the last ranks' may be partly
  // or wholly unused.
  int vocabulary_block_;
  kernels::Matrix embedding_;
  kernels::Matrix head_;
  std::map<Mixer, std::unique_ptr<MixerLayers>> mixers_;
  std::optional<Residual> residual_;
  std::optional<FeedForwardLayers> feed_forward_;
  std::optional<LayerInputs> layer_inputs_;

  kernels::Activations normed_;
  kernels::Activations update_;  // What a block adds to the residual.
  float* sampling_rows_ = nullptr;
  kernels::Activations logit_blocks_;  // [rank][row][block], with more than one rank.
  kernels::Activations logits_;
};

}  // namespace baton::model
