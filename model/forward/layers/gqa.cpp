// GQA (grouped-query attention), over the whole context or a sliding window, with the options of each family.
#include <cmath>
#include <optional>

#include "model/forward/layers/mixer.hpp"
#include "model/weights/kv_scales.hpp"

namespace baton::model {
namespace {

using kernels::Activations;

class GqaLayers final : public AttentionLayers {
 public:
  GqaLayers(const Rank& rank, Mixer mixer)
      : rank_(rank),
        options_(rank.spec.gqa),
        shape_(rank.spec.attention_of(mixer)),
        dtype_(rank.cache != nullptr ? rank.cache->layout().streams.front().dtype : KvDtype::f32),
        head_width_(kernels::padded(shape_.head_dim)),
        heads_(units_of(rank.shard, rank.spec.heads)),
        kv_heads_(kv_heads_of(rank.shard, rank.spec.heads, shape_.kv_heads)),
        queries_(rank.activations(heads_.count * head_width_)),
        keys_(rank.activations(kv_heads_.count * head_width_)),
        values_(rank.activations(keys_.width)),
        gates_(rank.activations(options_.output_gate ? queries_.width : 0)),
        ungated_(rank.activations(gates_.width)),
        attended_(rank.operands(queries_.width)) {
    output_slices_ = slice_ends(rank.shard, rank.spec.heads, head_width_);
    if (shape_.window > 0) {
      fresh_blocks_ = rank.workspace.array<std::byte>(2 * kernels::bytes_of(dtype_, keys_.width) *
                                                      kernels::page_tokens * most_fresh_blocks(rank.limits));
    }
    if (options_.value_norm)
      value_norm_ = {rank.workspace.constants(std::vector(head_width_, 1.0F)), shape_.head_dim,
                     rank.spec.norm_epsilon};
    for (const int layer : rank.spec.layers_with(mixer))
      add_layer(layer, rank.layer_prefix(layer) + "self_attn.");
    if (dtype_ == KvDtype::fp8 && kv_heads_.count > 0)
      scales_ = rank.workspace.constants(fp8_kv_scales(rank.spec, rank.loader.image(), mixer, kv_heads_));
  }

  Activations mix(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_.at(layer);
    if (weights.shares) return attend(plan, layer, normed);
    project_and_store(plan, weights, normed);
    const Activations attended = attend_with_queries(plan, weights, normed);
    if (weights.cache_index != shared_index_) advance_window(plan, weights.cache_index);
    return attended;
  }

  // Only for a layer with a value projection and no window.
  void store(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_.at(layer);
    rank_.kv_gemm(layer,
                  {projection(weights.key, normed, keys_), projection(weights.value, normed, values_)});
    rope_and_store(plan, weights, {queries_.data, normed.rows, 0}, kv_heads_.count);
  }

  Activations attend(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_.at(layer);
    const kernels::Gemm query = projection(weights.query, normed, queries_);
    rank_.gemm(query);
    rank_.device->mark_overflows({{query.output}, rank_.overflow_marks, plan.step_indices()});
    rope_and_store(plan, weights, query.output, 0);
    return attend_with_queries(plan, weights, normed);
  }

  // The layers that share a window read its ring as it was before the step.
  void end_step(const StepPlan& plan) override {
    if (shared_index_) advance_window(plan, *shared_index_);
  }

 private:
  struct Layer {
    Linear query;
    Linear key;
    Linear value;
    Linear gate;
    kernels::Norm query_norm;
    kernels::Norm key_norm;
    const float* sinks = nullptr;
    bool shares = false;
    int cache_index = 0;  // Among the layers of this kind that have KV of their own.
  };

  void add_layer(int index, const std::string& prefix) {
    WeightLoader& loader = rank_.loader;
    const int heads = rank_.spec.heads;
    const int dim = shape_.head_dim;
    const auto projection = [&](const char* name, const Dimension& rows, Range own,
                                Use use = Use::projection) {
      return loader.linear(prefix + name, rows, rank_.hidden(), {.rows = own.times(head_width_)},
                           options_.qkv_bias, use);
    };
    Layer layer{.shares = rank_.spec.parts[index].shares};
    if (!layers_.empty()) layer.cache_index = layers_.rbegin()->second.cache_index + (layer.shares ? 0 : 1);
    if (layer.shares) shared_index_ = layer.cache_index;
    // With an output gate, each head's queries are followed by its gates.
    const int query_period = options_.output_gate ? 2 * dim : dim;
    layer.query = projection("q_proj", part_of_heads(heads, query_period, 0, dim), heads_);
    if (options_.output_gate)
      layer.gate = projection("q_proj", part_of_heads(heads, query_period, dim, dim), heads_);
    if (!layer.shares) layer.key = projection("k_proj", of_heads(shape_.kv_heads, dim), kv_heads_);
    if (!layer.shares && shape_.has_value_projection)
      layer.value = projection("v_proj", of_heads(shape_.kv_heads, dim), kv_heads_, Use::value_projection);
    if (options_.qk_norm) layer.query_norm = rank_.norm(prefix + "q_norm", dim);
    if (options_.qk_norm && !layer.shares) layer.key_norm = rank_.norm(prefix + "k_norm", dim);
    if (options_.sinks)
      layer.sinks = loader.vector(prefix + "sinks", {static_cast<std::uint64_t>(heads)},
                                  padded_dimension(heads), heads_);
    layers_[index] = layer;
    outputs_[index] = loader.linear(prefix + "o_proj", rank_.hidden(), of_heads(heads, dim),
                                    {.columns = heads_.times(head_width_)}, options_.output_bias);
  }

  static kernels::Gemm projection(const Linear& linear, Activations normed, Activations output) {
    return {
        .input = normed, .weights = linear.matrix, .bias = linear.bias, .output = output.first(normed.rows)};
  }

  void project_and_store(const StepPlan& plan, const Layer& weights, Activations normed) const {
    const kernels::Gemm query = projection(weights.query, normed, queries_);
    const kernels::Gemm key = projection(weights.key, normed, keys_);
    const kernels::Gemm value = projection(weights.value, normed, values_);
    if (shape_.has_value_projection) {
      rank_.checked_gemm({query, key, value});
    } else {
      rank_.checked_gemm({query, key});
      rank_.device->copy_rows({.input = key.output, .output = value.output});
    }
    rope_and_store(plan, weights, query.output, kv_heads_.count);
  }

  // The queries may have no width, and `stored_heads` may be 0.
  void rope_and_store(const StepPlan& plan, const Layer& weights, Activations queries,
                      int stored_heads) const {
    kernels::PagedKv cache = layer_cache(plan, weights.cache_index);
    cache.heads = stored_heads;
    rank_.device->rope_and_store({.queries = queries,
                                  .keys = keys_.first(queries.rows),
                                  .values = values_.first(queries.rows),
                                  .query_norm = weights.query_norm,
                                  .key_norm = weights.key_norm,
                                  .rope_channels = shape_.rope.channels,
                                  .cos_sin = plan.cos_sin(shape_.window > 0 ? sliding_rope : 0),
                                  .slots = plan.slots.on_device,
                                  .cache = cache,
                                  .value_norm = value_norm_});
  }

  Activations attend_with_queries(const StepPlan& plan, const Layer& weights, Activations normed) const {
    const Activations output = (options_.output_gate ? ungated_ : attended_).first(normed.rows);
    const int group_size = rank_.spec.heads / shape_.kv_heads;
    rank_.device->gqa(
        {.queries = queries_.first(output.rows),
         .cache = layer_cache(plan, weights.cache_index),
         .group_size = group_size,
         .group_offset = heads_.first % group_size,
         .scale = options_.scales_scores ? 1 / std::sqrt(static_cast<float>(shape_.head_dim)) : 1,
         .blocks = plan.query_blocks.on_device,
         .block_count = static_cast<int>(plan.query_blocks.host.size()),
         .pages = plan.page_tables.on_device,
         .output = output,
         .single_blocks = plan.single_blocks(),
         .sinks = weights.sinks});
    if (options_.output_gate) gate(weights, normed);
    return attended_.first(normed.rows);
  }

  void gate(const Layer& weights, Activations normed) const {
    const kernels::Gemm gates = projection(weights.gate, normed, gates_);
    rank_.gemm(gates);
    rank_.device->activate({.input = gates.output,
                            .function = kernels::Activation::sigmoid,
                            .factors = ungated_.first(normed.rows),
                            .output = attended_.first(normed.rows)});
  }

  void advance_window(const StepPlan& plan, int index) const {
    if (shape_.window > 0 && plan.has_fresh_blocks())
      rank_.device->advance_window({layer_cache(plan, index), plan.token_count()});
  }

  kernels::PagedKv layer_cache(const StepPlan& plan, int index) const {
    const KvCache& pool = *rank_.cache;
    kernels::PagedKv cache{
        .dtype = dtype_,
        .heads = kv_heads_.count,
        .head_width = head_width_,
        .page_stride = pool.page_stride(),
        .scales = scales_ != nullptr ? scales_ + std::ptrdiff_t{2} * kv_heads_.count * index : nullptr};
    if (shape_.window > 0) {
      cache.window = {shape_.window, plan.token_places(), pool.head_rows(index), fresh_blocks_};
    } else {
      cache.data = pool.layer_blocks(gqa_streams::keys_and_values, index);
    }
    return cache;
  }

  const Rank& rank_;
  const GqaOptions& options_;
  const AttentionSpec& shape_;
  KvDtype dtype_;
  int head_width_;
  Range heads_;
  Range kv_heads_;
  Activations queries_;
  Activations keys_;
  Activations values_;
  Activations gates_;
  Activations ungated_;
  Activations attended_;
  std::byte* fresh_blocks_ = nullptr;
  kernels::Norm value_norm_;
  std::map<int, Layer> layers_;
  std::optional<int> shared_index_;  // The `cache_index` that the last layers share.
  const float* scales_ = nullptr;    // Only for an fp8 cache.
};

}  // namespace

std::unique_ptr<MixerLayers> make_gqa(const Rank& rank, Mixer mixer) {
  return std::make_unique<GqaLayers>(rank, mixer);
}

}  // namespace baton::model
