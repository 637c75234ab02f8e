// The model's forward pass on one rank, written once for every model family and every device.
#pragma once

#include <memory>

#include "model/forward/heads/draft_head.hpp"

namespace baton::model {

class Decoder {
 public:
  explicit Decoder(const Rank& rank);

  // Stores every token's KV, and leaves the final hidden state of each token whose logits are needed, to
  // sample or to score. The plan's negative tokens are looked up in `last_samples`.
  void forward(const StepPlan& plan, const kernels::SampleResult* last_samples);

  // As MixerLayers::keep().
  void keep(const StepPlan& plan) {
    for (const auto& [kind, layers] : stack_.mixers()) layers->keep(plan);
  }

  // After forward(): the final hidden states of the rows that sample, and of one range of the plan's
  // `scored_states`.
  kernels::Activations sampling_states(const StepPlan& plan) const;
  kernels::Activations scoring_states(Range tokens) const {
    return stack_.normed(tokens.end()).range(tokens.first, tokens.count);
  }

  const Vocabulary& vocabulary() const { return vocabulary_; }
  DraftHead* draft_head() const { return draft_head_.get(); }  // Null if the model has none.

 private:
  void run_sharing_layers(const StepPlan& plan, int first_layer);
  void finish_layer(int layer, kernels::StepTokens tokens, kernels::Activations mixed);
  bool finishes_every_token(const StepPlan& plan) const;
  kernels::Activations rows_that_sample(const StepPlan& plan, kernels::Activations all) const;

  const Rank& rank_;
  Vocabulary vocabulary_;
  LayerStack stack_;
  std::unique_ptr<DraftHead> draft_head_;
  float* sampling_rows_ = nullptr;
};

}  // namespace baton::model
