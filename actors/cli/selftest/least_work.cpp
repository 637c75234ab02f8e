#include "actors/cli/selftest/least_work.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/ops/mla.hpp"

namespace baton::selftest {
namespace {

using kernels::Dtype;
using model::AttentionKind;
using model::Spec;

// Of the routed experts, or of the other projections.
Dtype usual_dtype(const Spec& spec, bool of_experts) {
  const std::vector<Dtype> quantized = spec.formats.dtypes(of_experts);
  return quantized.empty() ? spec.weight_dtype : quantized.front();
}

// A layer's weights, for a step of some tokens.
class LayerWeights {
 public:
  LayerWeights(const Spec& spec, int layer, int tokens)
      : spec_(spec), hidden_(spec.hidden_size), projections_(usual_dtype(spec, false)) {
    if (spec.attention == AttentionKind::gqa)
      add(hidden_ * spec.head_dim * (spec.heads + 2 * spec.kv_heads), projections_);
    if (spec.attention == AttentionKind::mla) add_mla();
    if (spec.attention == AttentionKind::compressed) add_compressed(spec.compressed.block_tokens[layer]);
    before_attention = per_token;
    add(hidden_ * output_columns(), projections_);
    spec.moe.layers[layer] ? add_moe(tokens) : add(3 * hidden_ * spec.intermediate_size, projections_);
    const int hc_streams = spec.hc_streams.count;
    add(2 * hidden_ * hc_streams * hc_streams * (hc_streams + 2), Dtype::f32);
  }

  double bytes = 0;
  double per_token = 0;  // How many weights a token is multiplied by.
  double before_attention = 0;

 private:
  // `shared` is the weights that the whole step reads, divided by the weights that one token reads.
  void add(double count, Dtype dtype, double shared = 1) {
    per_token += count;
    bytes += count * shared *
             (kernels::has_four_bits(dtype) ? 17.0 / 32 : static_cast<double>(kernels::element_bytes(dtype)));
  }

  double output_columns() const {
    if (spec_.attention == AttentionKind::compressed)
      return 1.0 * spec_.compressed.output_groups * spec_.compressed.output_rank;
    return 1.0 * spec_.heads * (spec_.attention == AttentionKind::mla ? spec_.mla.value_dim : spec_.head_dim);
  }

  void add_mla() {
    const auto [rank, key_dim, value_dim] = spec_.mla;
    const double heads = spec_.heads;
    add(hidden_ * (rank + spec_.head_dim) + (rank > 0 ? rank : hidden_) * heads * (key_dim + spec_.rope_dim),
        projections_);
    add(heads * (spec_.head_dim - spec_.rope_dim) * (key_dim + value_dim), projections_);
  }

  void add_compressed(int block_tokens) {
    const model::CompressedSpec& shape = spec_.compressed;
    const double rank = spec_.mla.q_lora_rank;
    add(hidden_ * (rank + spec_.head_dim) + (rank + shape.output_rank) * spec_.heads * spec_.head_dim,
        projections_);
    if (block_tokens == model::CompressedSpec::long_block_tokens)
      add(2 * hidden_ * spec_.head_dim, spec_.weight_dtype);
    if (block_tokens != kernels::index_block_tokens) return;
    add(hidden_ * (4 * (spec_.head_dim + shape.index_dim) + shape.index_heads), spec_.weight_dtype);
    add(rank * shape.index_heads * shape.index_dim, projections_);
  }

  void add_moe(int tokens) {
    const model::MoeSpec& moe = spec_.moe;
    const double share = 1.0 * moe.rule.picks / moe.rule.experts;
    add(hidden_ * moe.rule.experts, spec_.weight_dtype);
    add(3 * hidden_ * moe.shared_width, projections_);
    add(3 * hidden_ * moe.width * moe.rule.picks, usual_dtype(spec_, true),
        (1 - std::pow(1 - share, tokens)) / share);
  }

  const Spec& spec_;
  double hidden_;
  Dtype projections_;
};

// What a token attends to in one layer.
struct Attended {
  double rows = 0;
  double index_keys = 0;
};

Attended attended(const Spec& spec, int layer, int context) {
  if (spec.attention != AttentionKind::compressed) return {1.0 * context};
  const model::CompressedSpec& shape = spec.compressed;
  const int blocks = shape.block_tokens[layer] > 0 ? context / shape.block_tokens[layer] : 0;
  const bool chooses = shape.block_tokens[layer] == kernels::index_block_tokens && blocks > shape.index_top_k;
  return {1.0 * std::min(context, shape.window) + (chooses ? shape.index_top_k : blocks),
          chooses ? 1.0 * blocks : 0};
}

double attention_flops(const Spec& spec, const Attended& seen) {
  return 4 * seen.rows * spec.heads * spec.head_dim +
         2 * seen.index_keys * spec.compressed.index_heads * spec.compressed.index_dim;
}

double head_weights(const Spec& spec) {
  return 1.0 * spec.vocab_size * spec.hidden_size;
}

}  // namespace

Work decode_work(const Spec& spec, const model::CacheLayout& layout, int streams, int context) {
  const model::CacheStream& rows = layout.streams.front();
  const bool has_indexer = spec.attention == AttentionKind::compressed;
  const std::size_t key_bytes =
      has_indexer ? layout.streams[model::compressed_streams::index_keys].row_bytes : 0;
  Work work{head_weights(spec) * static_cast<double>(kernels::element_bytes(spec.weight_dtype)),
            2 * head_weights(spec) * streams};
  for (int layer = 0; layer < spec.layers; ++layer) {
    const LayerWeights weights(spec, layer, streams);
    const Attended seen = attended(spec, layer, context);
    work.bytes += weights.bytes + streams * (seen.rows * rows.heads * static_cast<double>(rows.row_bytes) +
                                             seen.index_keys * static_cast<double>(key_bytes));
    work.flops += streams * (2 * weights.per_token + attention_flops(spec, seen));
  }
  return work;
}

double prefill_flops(const Spec& spec, int tokens) {
  double flops = 2 * head_weights(spec);
  for (int layer = 0; layer < spec.layers; ++layer) {
    const LayerWeights weights(spec, layer, tokens);
    // Once the last layer's KV is stored, only the last token matters. With hyper-connections baton goes on
    // with all tokens.
    const bool stops_early = layer + 1 == spec.layers && spec.hc_streams.count == 0;
    flops += 2 * tokens * (stops_early ? weights.before_attention : weights.per_token);
    for (int context = 1; context <= tokens; ++context)
      flops += attention_flops(spec, attended(spec, layer, context));
  }
  return flops;
}

}  // namespace baton::selftest
