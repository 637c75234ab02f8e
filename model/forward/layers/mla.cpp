// DeepSeek-V3's MLA (multi-head latent attention). A token's cached row is a latent, from which every head's
// key and value follow, and one RoPE key. This is the absorbed form, which never expands a row: queries are
// projected into the latent's space, and the results out of it.
//
// In sparse MLA, a token attends only to the rows that an indexer picks.
#include <array>
#include <cmath>
#include <optional>

#include "model/forward/layers/mixer.hpp"
#include "model/forward/layers/token_indexer.hpp"

namespace baton::model {
namespace {

using kernels::Activations;
using kernels::Matrix;
using kernels::padded;

float score_scale(const Spec& spec) {
  const auto* yarn = std::get_if<YarnScaling>(&spec.attention.rope.scaling);
  return static_cast<float>((yarn != nullptr ? yarn->score_factor : 1) /
                            std::sqrt(spec.mla.key_dim + spec.attention.rope.channels));
}

class MlaLayers final : public AttentionLayers {
 public:
  MlaLayers(const Rank& rank, Mixer mixer)
      : rank_(rank),
        spec_(rank.spec),
        heads_(units_of(rank.shard, spec_.heads)),
        latent_dim_(spec_.attention.head_dim - spec_.attention.rope.channels),
        key_width_(padded(spec_.mla.key_dim)),
        value_width_(padded(spec_.mla.value_dim)),
        low_queries_(rank.activations(padded(spec_.mla.q_lora_rank))),
        normed_low_queries_(rank.operands(low_queries_.width)),
        key_queries_(rank.operands(heads_.count * key_width_)),
        rows_(rank.activations(padded(spec_.attention.head_dim))),
        queries_(rank.operands(heads_.count * rows_.width)),
        attended_(rank.operands(queries_.width)),
        values_(rank.operands(heads_.count * value_width_)) {
    output_slices_ = slice_ends(rank.shard, spec_.heads, value_width_);
    if (mixer == Mixer::sparse_mla) indexer_.emplace(rank);
    for (int layer = 0; layer < spec_.all_layers(); ++layer)
      add_layer(layer, rank.layer_prefix(layer) + "self_attn.");
  }

  Activations mix(const StepPlan& plan, int layer, Activations normed) override {
    store(plan, layer, normed);
    return attend(plan, layer, normed);
  }

  void store(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_[layer];
    const Activations rows = rows_.first(normed.rows);
    rank_.kv_gemm(layer, {{.input = normed, .weights = weights.row, .output = rows}});
    turn(plan, rows, weights.row_norm);
    rank_.device->store_rows({rows, layer_cache(plan, layer), kernels::StoreRows::Target::blocks});
    if (indexer_) indexer_->store(plan, layer, normed);
  }

  Activations attend(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_[layer];
    const Activations queries = queries_.first(normed.rows);
    const Activations attended = attended_.first(normed.rows);
    const Activations values = values_.first(normed.rows);
    make_queries(weights, normed);
    turn(plan, queries, {});
    const std::int32_t* picks =
        indexer_ ? indexer_->pick(plan, layer, normed, normed_low_queries_.first(normed.rows)) : nullptr;
    rank_.device->mla({.queries = queries,
                       .cache = layer_cache(plan, layer),
                       .picks = picks,
                       .top_k = spec_.indexer.top_k,
                       .scale = score_scale(spec_),
                       .output = attended});
    by_head({.input = attended, .weights = weights.value, .output = values}, rows_.width, value_width_);
    return values;
  }

 private:
  struct Layer {
    Matrix query_down;
    kernels::Norm query_norm;
    Matrix key_query;
    Matrix rope_query;
    Matrix row;
    kernels::Norm row_norm;
    Matrix key_to_latent;
    Matrix value;
  };

  void add_layer(int index, const std::string& prefix) {
    WeightLoader& loader = rank_.loader;
    Layer& layer = layers_.emplace_back();
    add_queries(layer, prefix);
    layer.row = loader.matrix(prefix + "kv_a_proj_with_mqa", Use::projection,
                              padded_dimension(spec_.attention.head_dim), rank_.hidden());
    layer.row_norm = loader.norm(prefix + "kv_a_layernorm", latent_dim_);
    layer.row_norm.epsilon = latent_norm_epsilon;
    add_expansion(layer, prefix + "kv_b_proj");
    outputs_[index] =
        loader.linear(prefix + "o_proj", rank_.hidden(), of_heads(spec_.heads, spec_.mla.value_dim),
                      {.columns = heads_.times(value_width_)}, false);
    if (indexer_) indexer_->add_layer(index, prefix + "indexer.");
  }

  void add_queries(Layer& layer, const std::string& prefix) const {
    const auto [q_lora_rank, key_dim, value_dim] = spec_.mla;
    WeightLoader& loader = rank_.loader;
    if (q_lora_rank > 0) {
      layer.query_down =
          loader.matrix(prefix + "q_a_proj", Use::projection, padded_dimension(q_lora_rank), rank_.hidden());
      layer.query_norm = loader.norm(prefix + "q_a_layernorm", q_lora_rank);
      layer.query_norm.epsilon = latent_norm_epsilon;
    }
    const std::string module = prefix + (q_lora_rank > 0 ? "q_b_proj" : "q_proj");
    const Dimension columns = q_lora_rank > 0 ? padded_dimension(q_lora_rank) : rank_.hidden();
    const int head_dim = key_dim + spec_.attention.rope.channels;
    const auto part = [&](int first, int count) {
      return loader.matrix(module, Use::projection, part_of_heads(spec_.heads, head_dim, first, count),
                           columns, {.rows = heads_.times(padded(count))});
    };
    layer.key_query = part(0, key_dim);
    layer.rope_query = part(key_dim, spec_.attention.rope.channels);
  }

  // The keys' half of kv_b_proj is used transposed.
  void add_expansion(Layer& layer, const std::string& module) const {
    const auto [q_lora_rank, key_dim, value_dim] = spec_.mla;
    WeightLoader& loader = rank_.loader;
    const kernels::Dtype dtype = loader.transposed_dtype(module);
    const MatrixSlot keys = loader.reserve(dtype, spec_.heads * latent_dim_, key_width_);
    loader.fill(keys, module, Use::projection,
                part_of_heads(spec_.heads, key_dim + value_dim, 0, key_dim).axis, {latent_dim_}, true);
    layer.key_to_latent = loader.place(keys, {.rows = heads_.times(latent_dim_)});
    layer.value = loader.matrix(module, Use::projection,
                                part_of_heads(spec_.heads, key_dim + value_dim, key_dim, value_dim),
                                padded_dimension(latent_dim_), {.rows = heads_.times(value_width_)});
  }

  void make_queries(const Layer& weights, Activations input) const {
    if (spec_.mla.q_lora_rank > 0) {
      const Activations low = low_queries_.first(input.rows);
      rank_.checked_gemm({{.input = input, .weights = weights.query_down, .output = low}});
      input = normed_low_queries_.first(input.rows);
      rank_.device->add_norm({.residual = low, .norm = weights.query_norm, .output = input});
    }
    const Activations key_queries = key_queries_.first(input.rows);
    const Activations queries = queries_.first(input.rows);
    rank_.gemm({.input = input, .weights = weights.key_query, .output = key_queries});
    by_head({.input = key_queries, .weights = weights.key_to_latent, .output = queries}, key_width_,
            rows_.width);
    if (heads_.count == 0) return;
    by_head({.input = input, .weights = weights.rope_query, .output = queries.from_column(latent_dim_)}, 0,
            rows_.width);
  }

  void by_head(const kernels::Gemm& whole, int input_step, int output_step) const {
    rank_.device->grouped_gemm({whole, heads_.count, input_step, output_step});
  }

  void turn(const StepPlan& plan, Activations heads, const kernels::Norm& norm) const {
    rank_.device->rope_heads(
        {heads, rows_.width, norm, latent_dim_, spec_.attention.rope.channels, plan.cos_sin(0)});
  }

  kernels::MlaCache layer_cache(const StepPlan& plan, int layer) const {
    const KvDtype dtype = rank_.cache->layout().streams.front().dtype;
    return {.format = kernels::RowFormat::of(dtype, spec_.attention.head_dim, spec_.attention.rope.channels),
            .places = plan.token_places(),
            .block_tokens = 1,
            .blocks = rank_.cache->paged_rows(mla_streams::rows, layer)};
  }

  const Rank& rank_;
  const Spec& spec_;
  Range heads_;
  int latent_dim_;
  int key_width_;
  int value_width_;
  Activations low_queries_;
  Activations normed_low_queries_;
  Activations key_queries_;
  Activations rows_;
  Activations queries_;
  Activations attended_;
  Activations values_;
  std::optional<TokenIndexer> indexer_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<MixerLayers> make_mla(const Rank& rank, Mixer mixer) {
  return std::make_unique<MlaLayers>(rank, mixer);
}

}  // namespace baton::model
