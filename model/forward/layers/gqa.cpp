// GQA (grouped-query attention), as in Llama and Qwen.
#include <cmath>

#include "model/forward/layers/attention.hpp"
#include "model/weights/kv_scales.hpp"

namespace baton::model {
namespace {

using kernels::Activations;

class GqaLayers final : public AttentionLayers {
 public:
  explicit GqaLayers(const Rank& rank)
      : rank_(rank),
        spec_(rank.spec),
        head_width_(kernels::padded(spec_.head_dim)),
        heads_(units_of(rank.shard, spec_.heads)),
        kv_heads_(kv_heads_of(rank.shard, spec_.heads, spec_.kv_heads)),
        queries_(rank.activations(heads_.count * head_width_)),
        keys_(rank.activations(kv_heads_.count * head_width_)),
        values_(rank.activations(keys_.width)),
        attended_(rank.operands(queries_.width)) {
    output_slices_ = slice_ends(rank.shard, spec_.heads, head_width_);
    for (int layer = 0; layer < spec_.layers; ++layer) add_layer(rank.layer_prefix(layer) + "self_attn.");
    if (rank.cache != nullptr && rank.cache->layout().streams.front().dtype == KvDtype::fp8 &&
        kv_heads_.count > 0) {
      host_scales_ = fp8_kv_scales(spec_, rank.loader.image(), kv_heads_);
      scales_ = rank.device->place(host_scales_);
    }
  }

  Activations attend(const StepPlan& plan, int layer, Activations normed) override {
    const Layer& weights = layers_[layer];
    const Activations queries = queries_.first(normed.rows);
    const Activations keys = keys_.first(normed.rows);
    const Activations values = values_.first(normed.rows);
    const auto projection = [&](const Linear& linear, Activations output) {
      return kernels::Gemm{.input = normed, .weights = linear.matrix, .bias = linear.bias, .output = output};
    };
    rank_.checked_gemm({projection(weights.query, queries), projection(weights.key, keys),
                        projection(weights.value, values)});
    rank_.device->rope_and_store({.queries = queries,
                                  .keys = keys,
                                  .values = values,
                                  .query_norm = weights.query_norm,
                                  .key_norm = weights.key_norm,
                                  .rope_channels = spec_.head_dim,
                                  .cos_sin = plan.cos_sin(0),
                                  .slots = plan.slots.on_device,
                                  .cache = layer_cache(layer)});
    const int group_size = spec_.heads / spec_.kv_heads;
    rank_.device->gqa({.queries = queries,
                       .cache = layer_cache(layer),
                       .group_size = group_size,
                       .group_offset = heads_.first % group_size,
                       .scale = 1 / std::sqrt(static_cast<float>(spec_.head_dim)),
                       .blocks = plan.query_blocks.on_device,
                       .block_count = static_cast<int>(plan.query_blocks.host.size()),
                       .pages = plan.page_tables.on_device,
                       .output = attended_.first(normed.rows),
                       .single_blocks = plan.single_blocks()});
    return attended_.first(normed.rows);
  }

 private:
  struct Layer {
    Linear query;
    Linear key;
    Linear value;
    kernels::Norm query_norm;
    kernels::Norm key_norm;
  };

  void add_layer(const std::string& prefix) {
    WeightLoader& loader = rank_.loader;
    const auto by_heads = [&](const char* name, int heads, Range own, Use use = Use::projection) {
      return loader.linear(prefix + name, of_heads(heads, spec_.head_dim), rank_.hidden(),
                           {.rows = own.times(head_width_)}, spec_.qkv_bias, use);
    };
    Layer& layer = layers_.emplace_back(
        Layer{.query = by_heads("q_proj", spec_.heads, heads_),
              .key = by_heads("k_proj", spec_.kv_heads, kv_heads_),
              .value = by_heads("v_proj", spec_.kv_heads, kv_heads_, Use::value_projection)});
    if (spec_.qk_norm) {
      layer.query_norm = loader.norm(prefix + "q_norm", spec_.head_dim);
      layer.key_norm = loader.norm(prefix + "k_norm", spec_.head_dim);
    }
    outputs_.push_back(loader.linear(prefix + "o_proj", rank_.hidden(), of_heads(spec_.heads, spec_.head_dim),
                                     {.columns = heads_.times(head_width_)}, spec_.attention_output_bias));
  }

  kernels::PagedKv layer_cache(int layer) const {
    return {.data = rank_.cache->layer_blocks(0, layer),
            .dtype = rank_.cache->layout().streams.front().dtype,
            .heads = kv_heads_.count,
            .head_width = head_width_,
            .page_stride = rank_.cache->page_stride(),
            .scales = scales_ != nullptr ? scales_ + std::ptrdiff_t{2} * kv_heads_.count * layer : nullptr};
  }

  const Rank& rank_;
  const Spec& spec_;
  int head_width_;
  Range heads_;
  Range kv_heads_;
  Activations queries_;
  Activations keys_;
  Activations values_;
  Activations attended_;
  std::vector<Layer> layers_;
  std::vector<float> host_scales_;  // Kept, because a CPU device reads the scales in place.
  const float* scales_ = nullptr;   // Only for an fp8 cache.
};

}  // namespace

std::unique_ptr<AttentionLayers> make_gqa(const Rank& rank) {
  return std::make_unique<GqaLayers>(rank);
}

}  // namespace baton::model
