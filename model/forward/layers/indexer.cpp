#include "model/forward/layers/indexer.hpp"

#include <algorithm>
#include <array>

namespace baton::model {

using kernels::Activations;
using kernels::Gemm;

Indexer::Indexer(const Rank& rank, Keys keys)
    : rank_(rank),
      shape_(rank.spec.indexer),
      keys_(keys),
      key_width_(kernels::padded(shape_.dim)),
      queries_(rank.operands(shape_.heads * key_width_)),
      head_weights_(rank.activations(kernels::padded(shape_.heads))),
      picks_(rank.workspace.array<std::int32_t>(
          static_cast<std::size_t>(rank.limits.max_step_tokens + rank.shard.tp) * shape_.top_k)) {}

void Indexer::add_layer(const std::string& prefix) {
  WeightLoader& loader = rank_.loader;
  layers_.push_back({loader.matrix(prefix + "wq_b", Use::projection, of_heads(shape_.heads, shape_.dim),
                                   padded_dimension(rank_.spec.mla.q_lora_rank)),
                     loader.matrix(prefix + "weights_proj", Use::unquantized, padded_dimension(shape_.heads),
                                   rank_.hidden())});
}

void Indexer::store(const StepPlan& plan, int index, Activations new_keys) const {
  rank_.device->store_keys({new_keys, layer_keys(index), plan.token_places()});
}

std::int32_t* Indexer::pick(const StepPlan& plan, int index, Activations normed,
                            Activations low_queries) const {
  const int tokens = normed.rows;
  if (tokens == 1 || rank_.shard.tp == 1) {
    pick_for({0, tokens}, plan, index, normed, low_queries);
    return picks_;
  }
  const int each = kernels::divide_up(tokens, rank_.shard.tp);
  const int first = rank_.shard.rank * each;
  if (first < tokens) pick_for({first, std::min(each, tokens - first)}, plan, index, normed, low_queries);
  const std::size_t picks = static_cast<std::size_t>(each) * rank_.shard.tp * shape_.top_k;
  rank_.collective->all_gather(std::as_writable_bytes(std::span(picks_, picks)));
  return picks_;
}

void Indexer::pick_for(Range tokens, const StepPlan& plan, int index, Activations normed,
                       Activations low_queries) const {
  const Layer& weights = layers_[index];
  const Activations queries = queries_.first(tokens.count);
  const Activations head_weights = head_weights_.first(tokens.count);
  const std::ptrdiff_t first = tokens.first;
  const std::array gemms{Gemm{.input = low_queries.range(tokens.first, tokens.count),
                              .weights = weights.query,
                              .output = queries},
                         Gemm{.input = normed.range(tokens.first, tokens.count),
                              .weights = weights.head_weights,
                              .output = head_weights}};
  rank_.device->checked_gemm(gemms, rank_.overflow_marks + first);
  const int rope_channels = rank_.spec.attention.rope.channels;
  const float* cos_sin = plan.cos_sin(keys_.rope) + first * rope_channels;
  rank_.device->rope_heads({.heads = queries,
                            .head_width = key_width_,
                            .first_rope_channel = keys_.first_rope_channel,
                            .rope_channels = rope_channels,
                            .cos_sin = cos_sin,
                            .by_halves = shape_.rope_by_halves});
  rank_.device->indexer_top_k({.queries = queries,
                               .weights = head_weights,
                               .cache = layer_keys(index),
                               .places = {plan.places.on_device + first, plan.page_tables.on_device},
                               .most_keys = plan.longest_context() / keys_.block_tokens,
                               .top_k = shape_.top_k,
                               .picks = picks_ + first * shape_.top_k});
}

kernels::IndexKeys Indexer::layer_keys(int index) const {
  const KvCache& cache = *rank_.cache;
  const int stream = keys_.stream;
  return {cache.layer_blocks(stream, index), cache.page_stride(), cache.layout().streams[stream].dtype,
          key_width_, keys_.block_tokens};
}

}  // namespace baton::model
