#include "model/forward/layers/feed_forward.hpp"

namespace baton::model {

using kernels::Activations;

FeedForwardLayers::FeedForwardLayers(const Rank& rank, const Residual& residual)
    : rank_(rank), residual_(residual) {
  if (rank.spec.has_experts()) experts_.emplace(rank);
  if (rank.spec.has(FeedForward::dense_and_moe)) {
    router_input_ = rank.operands(rank.hidden().packed);
    experts_update_ = rank.activations(rank.hidden().packed);
  }
  for (int layer = 0; layer < rank.spec.all_layers(); ++layer) add_layer(layer);
}

void FeedForwardLayers::add_layer(int layer) {
  const FeedForward kind = rank_.spec.parts[layer].mlp;
  const std::string prefix = rank_.layer_prefix(layer) + (rank_.has_deepseek_names() ? "ffn." : "mlp.");
  if (kind == FeedForward::moe) return experts_->add_layer(layer, prefix);
  const int width = rank_.spec.intermediate_size * (kind == FeedForward::double_dense ? 2 : 1);
  dense_.try_emplace(kind, rank_, width, false).first->second.add_layer(layer, prefix);
  if (kind == FeedForward::dense_and_moe) add_side_experts(layer, rank_.layer_prefix(layer));
}

void FeedForwardLayers::add_side_experts(int layer, const std::string& prefix) {
  const int hidden = rank_.spec.hidden_size;
  const float* router_scale =
      rank_.loader.vector(prefix + "router.scale", {static_cast<std::uint64_t>(hidden)}, rank_.hidden());
  side_norms_[layer] = {.router = {router_scale, hidden, rank_.spec.norm_epsilon},
                        .experts_input = rank_.norm(prefix + "pre_feedforward_layernorm_2", hidden),
                        .experts_output = rank_.norm(prefix + "post_feedforward_layernorm_2", hidden),
                        .dense_output = rank_.norm(prefix + "post_feedforward_layernorm_1", hidden)};
  experts_->add_layer(layer, prefix);
}

const float* FeedForwardLayers::run(int layer, kernels::StepTokens tokens, Activations normed,
                                    Activations update) const {
  const FeedForward kind = rank_.spec.parts[layer].mlp;
  const float* bias = nullptr;
  if (kind == FeedForward::moe) {
    experts_->run(layer, tokens, normed, normed, update);
  } else {
    bias = dense_.at(kind).run(layer, normed, update);
  }
  rank_.all_reduce(update);
  if (kind == FeedForward::dense_and_moe) run_side_experts(layer, tokens, normed, update);
  return bias;
}

// `update` holds the dense MLP's output. Each output is normed, so each needs an all-reduce of its own.
void FeedForwardLayers::run_side_experts(int layer, kernels::StepTokens tokens, Activations normed,
                                         Activations update) const {
  const SideNorms& norms = side_norms_.at(layer);
  kernels::Device& device = *rank_.device;
  const Activations router_input = router_input_.first(normed.rows);
  const Activations experts_update = experts_update_.first(normed.rows);
  device.add_norm({.residual = residual_.current(), .norm = norms.router, .output = router_input});
  device.add_norm({.residual = residual_.current(), .norm = norms.experts_input, .output = normed});
  experts_->run(layer, tokens, router_input, normed, experts_update);
  rank_.all_reduce(experts_update);
  residual_.check(update);
  residual_.check(experts_update);
  device.add_norm({.residual = update, .norm = norms.dense_output, .output = update});
  device.add_norm({.residual = update, .update = experts_update.data, .update_norm = norms.experts_output});
}

}  // namespace baton::model
