// Reads the keys of config.json that several families have.
#pragma once

#include "model/config/families/families.hpp"

namespace baton::model {

// Low enough that the rows of all a layer's experts, or of all its heads, can be counted in an int.
inline constexpr int max_part_width = 1 << 16;
inline constexpr int max_window = 1 << 17;

// Refuses another activation, and layers with settings of their own.
void require_uniform_silu_layers(const Section& config);

// Refuses `layer_types` that name any other type.
void require_full_attention(const Section& config);

// `num_key_value_heads` and `head_dim`, with RoPE on whole heads.
AttentionSpec read_gqa_heads(const Section& config, const Spec& spec, int default_kv_heads,
                             int default_head_dim);

// The keys of a MoE's three sizes.
struct ExpertKeys {
  const char* experts = "num_experts";
  const char* picks = "num_experts_per_tok";
  const char* width = "moe_intermediate_size";
};
void read_experts(const Section& config, const ExpertKeys& keys, MoeSpec& moe);

}  // namespace baton::model
