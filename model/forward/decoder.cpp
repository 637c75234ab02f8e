#include "model/forward/decoder.hpp"

#include <algorithm>

namespace baton::model {

using kernels::Activations;

Decoder::Decoder(const Rank& rank) : rank_(rank), vocabulary_(rank), stack_(rank) {
  int widest = rank.hidden().packed;
  for (const auto& [kind, layers] : stack_.mixers())
    widest = std::max(widest, layers->output_slices().back());
  sampling_rows_ = rank.workspace.activations(rank.limits.max_rows, widest).data;
  const DraftHeadKind head = rank.spec.draft_head.kind;
  if (head == DraftHeadKind::mtp) draft_head_ = make_mtp_head(rank, stack_, vocabulary_);
  if (head == DraftHeadKind::dspark) draft_head_ = make_dspark_head(rank, stack_, vocabulary_);
}

void Decoder::forward(const StepPlan& plan, const kernels::SampleResult* last_samples) {
  const kernels::StepTokens tokens{plan.tokens.on_device, last_samples};
  const Activations normed = stack_.normed(plan.token_count());
  plan.make_rope_tables(*rank_.device);
  stack_.begin(vocabulary_.embedding(), tokens, normed.rows);
  const int last_storing = last_storing_layer(rank_.spec);
  // A fence between two layers shows the watchdog progress. The runner adds the last layer's.
  for (int layer = 0; layer < last_storing; ++layer) {
    finish_layer(layer, tokens, stack_.mixer_of(layer).mix(plan, layer, normed));
    rank_.device->fence();
  }

  // Once the last KV is stored, only the tokens whose logits are needed, to sample or to score, go on.
  const Activations mixed = stack_.mixer_of(last_storing).mix(plan, last_storing, normed);
  if (finishes_every_token(plan)) {
    finish_layer(last_storing, tokens, mixed);
    run_sharing_layers(plan, last_storing + 1);
  } else if (plan.sample_count() > 0) {
    stack_.residual().check();
    stack_.keep_tokens(plan.last_tokens.on_device, plan.sample_count());
    finish_layer(last_storing, {}, rows_that_sample(plan, mixed));
    if (last_storing + 1 < rank_.spec.layers) {
      plan.sampling_tokens().make_rope_tables(*rank_.device);
      run_sharing_layers(plan.sampling_tokens(), last_storing + 1);
    }
  }
  for (const auto& [kind, layers] : stack_.mixers()) layers->end_step(plan);
  stack_.residual().check();
  // A rank has checked only its own heads.
  if (rank_.shard.tp > 1) rank_.collective->all_reduce(std::span(rank_.overflow_marks, plan.token_count()));
}

void Decoder::run_sharing_layers(const StepPlan& plan, int first_layer) {
  for (int layer = first_layer; layer < rank_.spec.layers; ++layer) {
    rank_.device->fence();
    finish_layer(layer, {}, stack_.mixer_of(layer).mix(plan, layer, stack_.normed(plan.token_count())));
  }
}

bool Decoder::finishes_every_token(const StepPlan& plan) const {
  return plan.sample_count() == plan.token_count() || plan.score_count() > 0 ||
         rank_.spec.hc_streams.count > 0 || draft_head_ != nullptr;
}

Activations Decoder::sampling_states(const StepPlan& plan) const {
  const bool are_apart = finishes_every_token(plan) && plan.sample_count() < plan.token_count();
  return are_apart ? rows_that_sample(plan, stack_.normed(plan.token_count()))
                   : stack_.normed(plan.sample_count());
}

void Decoder::finish_layer(int layer, kernels::StepTokens tokens, Activations mixed) {
  stack_.finish_layer(layer, tokens, mixed);
  if (draft_head_ != nullptr) draft_head_->read_layer(layer);
}

Activations Decoder::rows_that_sample(const StepPlan& plan, Activations all) const {
  const Activations rows{sampling_rows_, plan.sample_count(), all.width, all.dtype};
  rank_.device->copy_rows({all, plan.last_tokens.on_device, rows});
  return rows;
}

// Builds a decoder with no device, and notes the weights that it asks for.
WeightLayout weight_layout(const Spec& spec) {
  Workspace workspace(nullptr);
  WeightLoader loader(spec, nullptr, nullptr);
  const Rank rank{{}, spec, {}, {}, workspace, loader};
  const Decoder decoder(rank);
  return std::move(loader).layout();
}

}  // namespace baton::model
