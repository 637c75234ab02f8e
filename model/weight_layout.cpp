#include "model/weight_layout.hpp"

#include <fmt/core.h>

#include "kernels/matrix.hpp"

namespace baton::model {
namespace {

using kernels::padded;
using kernels::panel_rows;

constexpr std::size_t cache_line_bytes = 64;

// An axis, and its size once packed.
struct Dimension {
  Axis axis;
  int packed = 0;
};

Dimension plain(int size, int unit = panel_rows) {
  return {{size, size, size}, kernels::divide_up(size, unit) * unit};
}

// Each head is padded to whole panels, so that no panel belongs to two ranks.
Dimension of_heads(int heads, int head_dim) {
  return {{heads * head_dim, head_dim, padded(head_dim)}, heads * padded(head_dim)};
}

class Builder {
 public:
  explicit Builder(const Spec& spec)
      : spec_(spec),
        hidden_(plain(spec.hidden_size)),
        inner_(plain(spec.intermediate_size, mlp_block_columns)) {}

  WeightLayout build() && {
    reserve(sizeof(Spec));
    const Dimension vocabulary = plain(spec_.vocab_size);
    layout_.embedding = linear("model.embed_tokens", vocabulary, hidden_, false).matrix;
    for (int index = 0; index < spec_.layers; ++index) {
      layout_.layers.push_back(layer(fmt::format("model.layers.{}.", index)));
    }
    layout_.final_norm = vector("model.norm.weight", hidden_);
    layout_.head =
        spec_.tied_embeddings ? layout_.embedding : linear("lm_head", vocabulary, hidden_, false).matrix;
    return std::move(layout_);
  }

 private:
  LayerSlots layer(const std::string& prefix) {
    const Dimension queries = of_heads(spec_.heads, spec_.head_dim);
    const Dimension keys = of_heads(spec_.kv_heads, spec_.head_dim);
    LayerSlots slots;
    slots.attention_norm = vector(prefix + "input_layernorm.weight", hidden_);
    slots.query = linear(prefix + "self_attn.q_proj", queries, hidden_, spec_.qkv_bias);
    slots.key = linear(prefix + "self_attn.k_proj", keys, hidden_, spec_.qkv_bias);
    slots.value = linear(prefix + "self_attn.v_proj", keys, hidden_, spec_.qkv_bias);
    if (spec_.qk_norm) {
      slots.query_norm = vector(prefix + "self_attn.q_norm.weight", plain(spec_.head_dim));
      slots.key_norm = vector(prefix + "self_attn.k_norm.weight", plain(spec_.head_dim));
    }
    slots.attention_output =
        linear(prefix + "self_attn.o_proj", hidden_, queries, spec_.attention_output_bias);
    slots.mlp_norm = vector(prefix + "post_attention_layernorm.weight", hidden_);
    const Axis gate{spec_.intermediate_size, panel_rows, 2 * panel_rows, 0};
    const Axis up{spec_.intermediate_size, panel_rows, 2 * panel_rows, panel_rows};
    slots.gate_up = linear(prefix + "mlp.gate_proj", {gate, 2 * inner_.packed}, hidden_, spec_.mlp_bias);
    fill(slots.gate_up, prefix + "mlp.up_proj", up, hidden_.axis);
    slots.down = linear(prefix + "mlp.down_proj", hidden_, inner_, spec_.mlp_bias);
    return slots;
  }

  LinearSlot linear(const std::string& module, const Dimension& rows, const Dimension& columns,
                    bool has_bias) {
    const std::size_t bytes = kernels::element_bytes(spec_.weight_dtype) * rows.packed * columns.packed;
    LinearSlot slot{.matrix = {reserve(bytes), rows.packed, columns.packed}};
    if (has_bias) slot.bias = {reserve(sizeof(float) * rows.packed), rows.packed};
    fill(slot, module, rows.axis, columns.axis);
    return slot;
  }

  void fill(const LinearSlot& slot, const std::string& module, const Axis& rows, const Axis& columns) {
    layout_.matrix_sources.push_back({module + ".weight", rows, columns, slot.matrix});
    if (slot.bias.size > 0) layout_.vector_sources.push_back({module + ".bias", rows, slot.bias});
  }

  VectorSlot vector(const std::string& tensor, const Dimension& dimension) {
    const VectorSlot slot{reserve(sizeof(float) * dimension.packed), dimension.packed};
    layout_.vector_sources.push_back({tensor, dimension.axis, slot});
    return slot;
  }

  std::size_t reserve(std::size_t bytes) {
    const std::size_t offset = layout_.bytes;
    layout_.bytes += (bytes + cache_line_bytes - 1) / cache_line_bytes * cache_line_bytes;
    return offset;
  }

  const Spec& spec_;
  Dimension hidden_;
  Dimension inner_;
  WeightLayout layout_;
};

}  // namespace

WeightLayout weight_layout(const Spec& spec) {
  return Builder(spec).build();
}

}  // namespace baton::model
