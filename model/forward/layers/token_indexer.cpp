#include "model/forward/layers/token_indexer.hpp"

namespace baton::model {

using kernels::Activations;

TokenIndexer::TokenIndexer(const Rank& rank)
    : rank_(rank),
      indexer_(rank, {.stream = mla_streams::index_keys}),
      keys_(rank.activations(kernels::padded(rank.spec.indexer.dim))),
      repeated_picks_(rank.workspace.activations(
          rank.spec.draft_head.shares_picks ? rank.limits.max_verified_tokens : 0, rank.spec.indexer.top_k)) {
}

void TokenIndexer::add_layer(int layer, const std::string& prefix) {
  if (rank_.spec.parts[layer].shares) return;
  WeightLoader& loader = rank_.loader;
  const int dim = rank_.spec.indexer.dim;
  Layer added{
      .index = static_cast<int>(layers_.size()),
      .key = loader.matrix(prefix + "wk", Use::value_projection, padded_dimension(dim), rank_.hidden()),
      .norm = loader.norm(prefix + "k_norm", dim),
      .norm_bias =
          loader.vector(prefix + "k_norm.bias", {static_cast<std::uint64_t>(dim)}, padded_dimension(dim))};
  added.norm.epsilon = latent_norm_epsilon;
  layers_[layer] = added;
  indexer_.add_layer(prefix);
}

void TokenIndexer::store(const StepPlan& plan, int layer, Activations normed) const {
  if (rank_.spec.parts[layer].shares) return;
  const Layer& weights = layers_.at(layer);
  const Activations keys = keys_.first(normed.rows);
  rank_.kv_gemm(layer, {{.input = normed, .weights = weights.key, .output = keys}});
  rank_.device->rope_heads({.heads = keys,
                            .head_width = keys.width,
                            .norm = weights.norm,
                            .rope_channels = rank_.spec.attention.rope.channels,
                            .cos_sin = plan.cos_sin(0),
                            .by_halves = rank_.spec.indexer.rope_by_halves,
                            .layer_norm_bias = weights.norm_bias});
  indexer_.store(plan, weights.index, keys);
}

const std::int32_t* TokenIndexer::pick(const StepPlan& plan, int layer, Activations normed,
                                       Activations low_queries) {
  if (!plan.picking_tokens.host.empty()) return repeat_picks(plan);
  if (!rank_.spec.parts[layer].shares)
    last_picks_ = indexer_.pick(plan, layers_.at(layer).index, normed, low_queries);
  return last_picks_;
}

// Rows are copied bit for bit, so the picks can pass as floats.
const std::int32_t* TokenIndexer::repeat_picks(const StepPlan& plan) const {
  const Activations picks{reinterpret_cast<float*>(last_picks_), repeated_picks_.rows, repeated_picks_.width};
  rank_.device->copy_rows({picks, plan.picking_tokens.on_device, repeated_picks_.first(plan.token_count())});
  return reinterpret_cast<const std::int32_t*>(repeated_picks_.data);
}

}  // namespace baton::model
