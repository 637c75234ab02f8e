#include "model/forward/layers/indexer.hpp"

#include <algorithm>
#include <array>

namespace baton::model {

using kernels::Activations;
using kernels::Gemm;

Indexer::Indexer(const Rank& rank)
    : rank_(rank),
      shape_(rank.spec.compressed),
      key_width_(kernels::padded(shape_.index_dim)),
      compressor_(rank, compressed_streams::index_keys, kernels::index_block_tokens, shape_.index_dim),
      queries_(rank.operands(shape_.index_heads * key_width_)),
      head_weights_(rank.activations(kernels::padded(shape_.index_heads))),
      picks_(rank.workspace.array<std::int32_t>(
          static_cast<std::size_t>(rank.limits.max_step_tokens + rank.shard.tp) * shape_.index_top_k)) {}

void Indexer::add_layer(const std::string& prefix) {
  WeightLoader& loader = rank_.loader;
  compressor_.add_layer(prefix + "compressor.");
  layers_.push_back(
      {loader.matrix(prefix + "wq_b", Use::projection, of_heads(shape_.index_heads, shape_.index_dim),
                     padded_dimension(rank_.spec.mla.q_lora_rank)),
       loader.matrix(prefix + "weights_proj", Use::unquantized, padded_dimension(shape_.index_heads),
                     rank_.hidden())});
}

const std::int32_t* Indexer::pick(const StepPlan& plan, int index, Activations normed,
                                  Activations low_queries) const {
  rank_.device->store_keys(
      {compressor_.compress(plan, index, normed), layer_keys(index), plan.token_places()});
  const int tokens = normed.rows;
  if (tokens == 1 || rank_.shard.tp == 1) {
    pick_for({0, tokens}, plan, index, normed, low_queries);
    return picks_;
  }
  const int each = kernels::divide_up(tokens, rank_.shard.tp);
  const int first = rank_.shard.rank * each;
  if (first < tokens) pick_for({first, std::min(each, tokens - first)}, plan, index, normed, low_queries);
  const std::size_t picks = static_cast<std::size_t>(each) * rank_.shard.tp * shape_.index_top_k;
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
  const int rope_channels = rank_.spec.rope_dim;
  const float* cos_sin = plan.cos_sin(compressed_ropes::with_blocks) + first * rope_channels;
  rank_.device->rope_heads(
      {queries, key_width_, {}, shape_.index_dim - rope_channels, rope_channels, cos_sin});
  rank_.device->indexer_top_k({.queries = queries,
                               .weights = head_weights,
                               .cache = layer_keys(index),
                               .places = {plan.places.on_device + first, plan.page_tables.on_device},
                               .most_keys = plan.longest_context() / kernels::index_block_tokens,
                               .top_k = shape_.index_top_k,
                               .picks = picks_ + first * shape_.index_top_k});
}

kernels::IndexKeys Indexer::layer_keys(int index) const {
  const KvCache& cache = *rank_.cache;
  constexpr int stream = compressed_streams::index_keys;
  return {cache.layer_blocks(stream, index), cache.page_stride(), cache.layout().streams[stream].dtype,
          key_width_};
}

}  // namespace baton::model
