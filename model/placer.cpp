#include "model/rank_weights.hpp"

#include <algorithm>

namespace baton::model {
namespace {

using kernels::divide_up;
using kernels::padded;

Range times(Range range, int factor) {
  return {range.first * factor, range.count * factor};
}

int mlp_blocks(const Spec& spec) {
  return divide_up(spec.intermediate_size, mlp_block_columns);
}

Range clipped(Range range, int end) {
  const int first = std::min(range.first, end);
  return {first, std::min(range.end(), end) - first};
}

struct Placer {
  kernels::Device& device;
  const Weights& weights;

  kernels::Norm norm(const VectorSlot& slot, int size) const {
    if (slot.size == 0) return {};
    return {device.place(weights.vector(slot)), size, weights.spec().norm_epsilon};
  }

  const float* bias(const VectorSlot& slot, Range rows) const {
    return slot.size == 0 ? nullptr : device.place(weights.vector(slot).subspan(rows.first, rows.count));
  }

  Linear by_rows(const LinearSlot& slot, Range rows) const {
    return {device.place(weights.matrix(slot.matrix).row_range(rows.first, rows.count)),
            bias(slot.bias, rows)};
  }

  Linear by_columns(const LinearSlot& slot, Range columns) const {
    return {device.place(weights.matrix(slot.matrix).column_range(columns.first, columns.count)),
            bias(slot.bias, {0, slot.bias.size})};
  }
};

}  // namespace

RankShape::RankShape(const Spec& spec, Shard shard)
    : hidden(padded(spec.hidden_size)),
      head_width(padded(spec.head_dim)),
      group_size(spec.heads / spec.kv_heads),
      group_offset(units_of(shard, spec.heads).first % group_size),
      queries(times(units_of(shard, spec.heads), head_width)),
      keys(times(kv_heads_of(shard, spec.heads, spec.kv_heads), head_width)),
      inner(times(units_of(shard, mlp_blocks(spec)), mlp_block_columns)),
      vocabulary_block(padded(divide_up(spec.vocab_size, shard.tp))),
      vocabulary(clipped({shard.rank * vocabulary_block, vocabulary_block}, padded(spec.vocab_size))),
      query_slice_ends(slice_ends(shard, spec.heads, head_width)),
      inner_slice_ends(slice_ends(shard, mlp_blocks(spec), mlp_block_columns)) {}

std::size_t rank_weight_bytes(const Spec& spec, Shard shard) {
  const RankShape shape(spec, shard);
  const std::size_t layer = 2 * shape.queries.count + 2 * shape.keys.count + 3 * shape.inner.count;
  const std::size_t vectors = padded(spec.vocab_size) + shape.vocabulary.count + layer * spec.layers;
  return vectors * shape.hidden * kernels::element_bytes(spec.weight_dtype);
}

RankWeights place_weights(kernels::Device& device, const Weights& weights, const RankShape& shape) {
  const Spec& spec = weights.spec();
  const WeightLayout& layout = weights.layout();
  const Placer placer{device, weights};
  RankWeights placed{.embedding = device.place(weights.matrix(layout.embedding)),
                     .final_norm = placer.norm(layout.final_norm, spec.hidden_size),
                     .head = placer.by_rows({layout.head}, shape.vocabulary).matrix};
  for (const LayerSlots& slots : layout.layers) {
    placed.layers.push_back({.attention_norm = placer.norm(slots.attention_norm, spec.hidden_size),
                             .query = placer.by_rows(slots.query, shape.queries),
                             .key = placer.by_rows(slots.key, shape.keys),
                             .value = placer.by_rows(slots.value, shape.keys),
                             .query_norm = placer.norm(slots.query_norm, spec.head_dim),
                             .key_norm = placer.norm(slots.key_norm, spec.head_dim),
                             .attention_output = placer.by_columns(slots.attention_output, shape.queries),
                             .mlp_norm = placer.norm(slots.mlp_norm, spec.hidden_size),
                             .gate_up = placer.by_rows(slots.gate_up, times(shape.inner, 2)),
                             .down = placer.by_columns(slots.down, shape.inner)});
  }
  return placed;
}

}  // namespace baton::model
