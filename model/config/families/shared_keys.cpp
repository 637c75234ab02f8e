#include "model/config/families/shared_keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace baton::model {

void require_uniform_silu_layers(const Section& config) {
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.refuse("hidden_act", "only silu is supported");
  config.refuse_if_set("per_layer_config");
}

void require_full_attention(const Section& config) {
  const nlohmann::json* types = config.find("layer_types");
  if (types == nullptr) return;
  for (const nlohmann::json& type : *types) {
    if (type != "full_attention")
      config.refuse("layer_types", fmt::format("{:.50} is not supported", type.dump()));
  }
}

AttentionSpec read_gqa_heads(const Section& config, const Spec& spec, int default_kv_heads,
                             int default_head_dim) {
  const int kv_heads = config.count("num_key_value_heads", max_heads, default_kv_heads);
  if (spec.heads % kv_heads != 0) config.refuse("num_key_value_heads", "it must divide num_attention_heads");
  const int head_dim = config.count("head_dim", kernels::max_head_dim, default_head_dim);
  if (head_dim % 2 != 0) config.refuse("head_dim", "it must be even");
  return {.kv_heads = kv_heads, .head_dim = head_dim, .rope = {.channels = head_dim}};
}

void read_experts(const Section& config, const ExpertKeys& keys, MoeSpec& moe) {
  moe.rule.experts = config.count(keys.experts, kernels::max_experts);
  moe.rule.picks = config.count(keys.picks, std::min(kernels::max_experts_per_token, moe.rule.experts));
  moe.width = config.count(keys.width, max_part_width);
}

}  // namespace baton::model
