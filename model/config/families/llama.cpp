// Llama, and the Qwen models before 3.5, which differ from it in little: GQA in every layer.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/config/families/shared_keys.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

// Without `layer_types`, Qwen's layers have a sliding window from `max_window_layers` on.
void refuse_sliding_window(const Section& config, const Spec& spec) {
  require_full_attention(config);
  const json* full_layers = config.find("max_window_layers");
  const bool all_full = config.find("layer_types") != nullptr ||
                        (full_layers != nullptr && full_layers->is_number() && *full_layers >= spec.layers);
  if (!all_full && config.flag("use_sliding_window"))
    config.refuse("use_sliding_window", "sliding-window attention is not supported for this family");
}

void read_layers(const Section& config, int default_head_dim, Spec& spec) {
  require_uniform_silu_layers(config);
  refuse_sliding_window(config, spec);
  refuse_partial_rope(config);
  spec.intermediate_size = config.count("intermediate_size", max_width);
  spec.attention = read_gqa_heads(config, spec, spec.heads, default_head_dim);
  spec.attention.rope = read_rope(config, spec.attention.rope, spec.max_context);
  spec.gqa.qkv_bias = spec.gqa.output_bias = config.flag("attention_bias");
}

}  // namespace

void read_llama(const Section& config, Spec& spec) {
  read_layers(config, spec.hidden_size / spec.heads, spec);
  spec.mlp_bias = config.flag("mlp_bias");
}

void read_qwen2(const Section& config, Spec& spec) {
  read_layers(config, spec.hidden_size / spec.heads, spec);
  spec.gqa = {.qkv_bias = true};
}

void read_qwen3(const Section& config, Spec& spec) {
  read_layers(config, 128, spec);
  spec.gqa.qk_norm = true;
}

void read_qwen3_moe(const Section& config, Spec& spec) {
  // This gives every layer a sliding window, whatever `layer_types` says.
  if (config.flag("use_sliding_window"))
    config.refuse("use_sliding_window", "sliding-window attention is not supported for this family");
  read_layers(config, spec.hidden_size / spec.heads, spec);
  spec.gqa.qk_norm = true;
  read_experts(config, {config.find("num_local_experts") != nullptr ? "num_local_experts" : "num_experts"},
               spec.moe);
  spec.moe.rule.normalizes = config.flag("norm_topk_prob");
  const int step = config.count("decoder_sparse_step", max_layers, 1);
  const json* dense = config.find("mlp_only_layers");
  if (dense != nullptr && !dense->is_array()) config.refuse("mlp_only_layers", "expected a list");
  for (int layer = step - 1; layer < spec.layers; layer += step) {
    if (dense == nullptr || std::find(dense->begin(), dense->end(), layer) == dense->end())
      spec.parts[layer].mlp = FeedForward::moe;
  }
}

}  // namespace baton::model
