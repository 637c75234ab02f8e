// DeepSeek-V4's attention: MLA over a sliding window of the last tokens' rows, and over compressed rows that
// each stand for a block of tokens. The output projection works on groups of heads, and ranks split those
// groups.
#include <cmath>

#include "model/forward/layers/compressor.hpp"
#include "model/forward/layers/indexer.hpp"
#include "model/forward/layers/mixer.hpp"

namespace baton::model {
namespace {

using kernels::Activations;
using kernels::Gemm;
using kernels::Matrix;
using kernels::padded;
using Target = kernels::StoreRows::Target;

class CompressedAttention final : public AttentionLayers {
 public:
  explicit CompressedAttention(const Rank& rank)
      : rank_(rank),
        spec_(rank.spec),
        shape_(spec_.compressed),
        group_heads_(spec_.heads / shape_.output_groups),
        groups_(units_of(rank.shard, shape_.output_groups)),
        low_queries_(rank.activations(padded(spec_.mla.q_lora_rank))),
        normed_low_queries_(rank.operands(low_queries_.width)),
        rows_(rank, padded(spec_.attention.head_dim)),
        fresh_rows_(rank.activations(rows_.width())),
        queries_(rank.operands(groups_.count * group_heads_ * rows_.width())),
        attended_(rank.operands(queries_.width)),
        low_outputs_(rank.operands(groups_.count * padded(shape_.output_rank))),
        short_blocks_(rank, compressed_streams::short_blocks, kernels::index_block_tokens,
                      spec_.attention.head_dim),
        long_blocks_(rank, compressed_streams::long_blocks, CompressedSpec::long_block_tokens,
                     spec_.attention.head_dim),
        index_keys_(rank, compressed_streams::index_keys, kernels::index_block_tokens, spec_.indexer.dim),
        indexer_(rank, {.stream = compressed_streams::index_keys,
                        .block_tokens = kernels::index_block_tokens,
                        .rope = compressed_ropes::with_blocks,
                        .first_rope_channel = spec_.indexer.dim - spec_.attention.rope.channels}) {
    output_slices_ = slice_ends(rank.shard, shape_.output_groups, padded(shape_.output_rank));
    for (int layer = 0; layer < spec_.all_layers(); ++layer)
      add_layer(layer, rank.layer_prefix(layer) + "attn.");
  }

  Activations mix(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_[layer];
    const kernels::MlaCache cache = layer_cache(plan, layer);
    const Activations rows = rows_.of(layer, normed.rows);
    rank_.checked_gemm(
        {query_down(weights, normed), {.input = normed, .weights = weights.row, .output = rows}});
    make_queries(plan, weights);
    apply_rope(rows, weights.row_norm, cos_sin(plan, weights), false);
    rank_.device->store_rows({rows, cache, Target::fresh});
    if (weights.compressor != nullptr) {
      rank_.device->store_rows(
          {weights.compressor->compress(plan, weights.index, normed), cache, Target::blocks});
    }
    const std::int32_t* picks = nullptr;
    if (weights.compressor == &short_blocks_) {
      indexer_.store(plan, weights.index, index_keys_.compress(plan, weights.index, normed));
      picks = indexer_.pick(plan, weights.index, normed, normed_low_queries_.first(normed.rows));
    }
    const Activations output = attend_with_queries(plan, layer, picks);
    rank_.device->store_rows({rows, cache, Target::ring});
    return output;
  }

  // A draft head's layers have only the window. Its guesses are tentative, so they stay out of the ring.
  void store(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_[layer];
    const Activations rows = rows_.of(layer, normed.rows);
    rank_.kv_gemm(layer, {{.input = normed, .weights = weights.row, .output = rows}});
    apply_rope(rows, weights.row_norm, cos_sin(plan, weights), false);
    for (const Target target : {Target::fresh, Target::ring})
      rank_.device->store_rows({rows, layer_cache(plan, layer), target});
  }

  Activations attend(const StepPlan& plan, int layer, Activations normed) override {
    rank_.gemm(query_down(layers_[layer], normed));
    make_queries(plan, layers_[layer]);
    return attend_with_queries(plan, layer, nullptr);
  }

  void keep(const StepPlan& plan) override {
    for (int layer = 0; layer < std::ssize(layers_); ++layer)
      rank_.device->store_rows({rows_.of(layer, plan.token_count()), layer_cache(plan, layer), Target::ring});
    for (const Compressor* compressor : {&short_blocks_, &long_blocks_, &index_keys_}) compressor->keep(plan);
  }

 private:
  struct Layer {
    Matrix query_down;
    kernels::Norm query_norm;
    Matrix query_up;
    Matrix row;
    kernels::Norm row_norm;
    const float* sinks = nullptr;
    Matrix output_down;
    Compressor* compressor = nullptr;  // Null in a layer that has only the window.
    int index = 0;                     // The layer's index among that compressor's layers.
  };

  void add_layer(int index, const std::string& prefix) {
    WeightLoader& loader = rank_.loader;
    const Range heads = groups_.times(group_heads_);
    const Range low_columns = groups_.times(padded(shape_.output_rank));
    const Dimension low_query = padded_dimension(spec_.mla.q_lora_rank);
    const Dimension low_output = of_heads(shape_.output_groups, shape_.output_rank);
    Layer& layer = layers_.emplace_back(Layer{
        .query_down = loader.matrix(prefix + "wq_a", Use::projection, low_query, rank_.hidden()),
        .query_norm = loader.norm(prefix + "q_norm", spec_.mla.q_lora_rank),
        .query_up =
            loader.matrix(prefix + "wq_b", Use::projection, of_heads(spec_.heads, spec_.attention.head_dim),
                          low_query, {.rows = heads.times(rows_.width())}),
        .row = loader.matrix(prefix + "wkv", Use::projection, padded_dimension(spec_.attention.head_dim),
                             rank_.hidden()),
        .row_norm = loader.norm(prefix + "kv_norm", spec_.attention.head_dim),
        .sinks = loader.f32_vector(prefix + "attn_sink", {static_cast<std::uint64_t>(spec_.heads)},
                                   padded_dimension(spec_.heads), heads),
        .output_down =
            loader.matrix(prefix + "wo_a", Use::projection, low_output,
                          of_heads(group_heads_, spec_.attention.head_dim), {.rows = low_columns})});
    outputs_[index] =
        loader.linear(prefix + "wo_b", rank_.hidden(), low_output, {.columns = low_columns}, false);

    rows_.add_layer();
    if (spec_.parts[index].block_tokens == 0) return;
    const bool is_short = spec_.parts[index].block_tokens == kernels::index_block_tokens;
    layer.compressor = is_short ? &short_blocks_ : &long_blocks_;
    layer.index = layer.compressor->add_layer(prefix + "compressor.");
    if (!is_short) return;
    index_keys_.add_layer(prefix + "indexer.compressor.");
    indexer_.add_layer(prefix + "indexer.");
  }

  Gemm query_down(const Layer& weights, Activations normed) const {
    return {.input = normed, .weights = weights.query_down, .output = low_queries_.first(normed.rows)};
  }

  // From the output of query_down().
  void make_queries(const StepPlan& plan, const Layer& weights) const {
    const int tokens = plan.token_count();
    const Activations normed_low = normed_low_queries_.first(tokens);
    const Activations queries = queries_.first(tokens);
    rank_.device->add_norm(
        {.residual = low_queries_.first(tokens), .norm = weights.query_norm, .output = normed_low});
    rank_.checked_gemm({{.input = normed_low, .weights = weights.query_up, .output = queries}});
    apply_rope(queries, {nullptr, spec_.attention.head_dim, spec_.norm_epsilon}, cos_sin(plan, weights),
               false);
  }

  Activations attend_with_queries(const StepPlan& plan, int layer, const std::int32_t* picks) const {
    const Layer& weights = layers_[layer];
    const int tokens = plan.token_count();
    const Activations attended = attended_.first(tokens);
    rank_.device->mla({.queries = queries_.first(tokens),
                       .cache = layer_cache(plan, layer),
                       .picks = picks,
                       .top_k = spec_.indexer.top_k,
                       .sinks = weights.sinks,
                       .scale = 1 / std::sqrt(static_cast<float>(spec_.attention.head_dim)),
                       .output = attended,
                       .is_causal = layer < spec_.layers || spec_.draft_head.kind != DraftHeadKind::dspark});

    // The cached rows served as values too, so the result carries their RoPE. Inverse RoPE removes it.
    apply_rope(attended, {}, cos_sin(plan, weights), true);
    const Gemm down{.input = attended, .weights = weights.output_down, .output = low_outputs_.first(tokens)};
    rank_.device->grouped_gemm(
        {down, groups_.count, group_heads_ * rows_.width(), padded(shape_.output_rank)});
    return down.output;
  }

  static const float* cos_sin(const StepPlan& plan, const Layer& weights) {
    return plan.cos_sin(weights.compressor != nullptr ? compressed_ropes::with_blocks
                                                      : compressed_ropes::window_only);
  }

  void apply_rope(Activations heads, const kernels::Norm& norm, const float* angles, bool inverse) const {
    const int rope_channels = spec_.attention.rope.channels;
    rank_.device->rope_heads({heads, rows_.width(), norm, spec_.attention.head_dim - rope_channels,
                              rope_channels, angles, inverse});
  }

  kernels::MlaCache layer_cache(const StepPlan& plan, int layer) const {
    const KvCache& pool = *rank_.cache;
    const Layer& weights = layers_[layer];
    const KvDtype dtype = pool.layout().state[compressed_streams::window].dtype;
    kernels::MlaCache cache{
        .format = kernels::RowFormat::of(dtype, spec_.attention.head_dim, spec_.attention.rope.channels),
        .places = plan.token_places(),
        .window = shape_.window,
        .fresh = reinterpret_cast<std::byte*>(fresh_rows_.data),
        .ring = pool.state_rows(compressed_streams::window, layer),
        .block_tokens = spec_.parts[layer].block_tokens};
    if (weights.compressor != nullptr)
      cache.blocks = pool.paged_rows(weights.compressor->stream(), weights.index);
    return cache;
  }

  const Rank& rank_;
  const Spec& spec_;
  const CompressedSpec& shape_;
  int group_heads_;
  Range groups_;
  Activations low_queries_;
  Activations normed_low_queries_;
  StateInputs rows_;
  Activations fresh_rows_;  // The step's new rows, in the cache's format.
  Activations queries_;
  Activations attended_;
  Activations low_outputs_;
  Compressor short_blocks_;
  Compressor long_blocks_;
  Compressor index_keys_;
  Indexer indexer_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<MixerLayers> make_compressed_attention(const Rank& rank) {
  return std::make_unique<CompressedAttention>(rank);
}

}  // namespace baton::model
