// Qwen3.5 and 3.6: mostly gated delta nets, with gated GQA in every few layers.
#include <nlohmann/json.hpp>

#include "kernels/ops/delta_net.hpp"
#include "model/config/families/shared_keys.hpp"

namespace baton::model {
namespace {

void read_hybrid_mixers(const Section& config, Spec& spec) {
  const std::vector<int> types =
      config.for_layers("layer_types", spec.layers, {"linear_attention", "full_attention"});
  const int interval = config.count("full_attention_interval", max_layers, 4);
  for (int layer = 0; layer < spec.layers; ++layer) {
    const bool is_full = types.empty() ? (layer + 1) % interval == 0 : types[layer] == 1;
    spec.parts[layer].mixer = is_full ? Mixer::gqa : Mixer::delta_net;
  }
}

// For text, the three position axes of `mrope_section` are equal, so that key changes nothing.
void read_gated_attention(const Section& config, int default_kv_heads, Spec& spec) {
  if (!config.flag("attn_output_gate", true)) config.refuse("attn_output_gate", "only true is supported");
  const bool has_bias = config.flag("attention_bias");
  spec.gqa = {.qkv_bias = has_bias, .output_bias = has_bias, .qk_norm = true, .output_gate = true};
  spec.attention = read_gqa_heads(config, spec, default_kv_heads, 256);
  const double channels = spec.attention.head_dim * read_rotary_share(config, 0.25);
  if (channels < 2 || channels > spec.attention.head_dim || static_cast<int>(channels) % 2 != 0)
    config.refuse("head_dim", "partial_rotary_factor must leave RoPE an even number of its channels");
  spec.attention.rope = read_rope(config, {.channels = static_cast<int>(channels)}, spec.max_context);
}

DeltaNetSpec read_delta_net(const Section& config) {
  config.word("output_gate_type", {"swish", "silu"});
  const DeltaNetSpec shape{
      .key_heads = config.count("linear_num_key_heads", max_heads, 16),
      .value_heads = config.count("linear_num_value_heads", max_heads, 32),
      .key_dim = config.count("linear_key_head_dim", kernels::max_delta_head_dim, 128),
      .value_dim = config.count("linear_value_head_dim", kernels::max_delta_head_dim, 128),
      .taps = config.whole("linear_conv_kernel_dim", 2, kernels::max_conv_taps, 4)};
  if (shape.value_heads % shape.key_heads != 0)
    config.refuse("linear_num_key_heads", "it must divide linear_num_value_heads");
  return shape;
}

void read_hybrid_layers(const Section& config, int default_kv_heads, Spec& spec) {
  require_uniform_silu_layers(config);
  read_hybrid_mixers(config, spec);
  read_gated_attention(config, default_kv_heads, spec);
  spec.delta_net = read_delta_net(config);
  spec.norm_offset = 1;
}

}  // namespace

void read_qwen3_5(const Section& config, Spec& spec) {
  read_hybrid_layers(config, 4, spec);
  spec.intermediate_size = config.count("intermediate_size", max_width);
}

// transformers gives every layer experts and normalizes their weights, whatever Qwen3's keys for those say.
void read_qwen3_5_moe(const Section& config, Spec& spec) {
  read_hybrid_layers(config, 2, spec);
  config.refuse_if_set("mlp_only_layers");
  config.count("decoder_sparse_step", 1, 1);
  if (!config.flag("norm_topk_prob", true)) config.refuse("norm_topk_prob", "only true is supported");
  read_experts(config, {}, spec.moe);
  spec.moe.rule.normalizes = true;
  spec.moe.tensors = ExpertTensors::stacked;
  spec.moe.shared_width = config.count("shared_expert_intermediate_size", max_part_width);
  spec.moe.gates_shared = true;
  for (LayerParts& layer : spec.layer_parts()) layer.mlp = FeedForward::moe;
}

}  // namespace baton::model
