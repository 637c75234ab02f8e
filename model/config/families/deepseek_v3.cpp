// DeepSeek-V3, and V3.2 and GLM-5, which add an indexer to it: MLA, and MoE with a shared expert.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "kernels/ops/mla.hpp"
#include "model/config/families/deepseek_keys.hpp"

namespace baton::model {
namespace {

using kernels::max_mla_width;
using nlohmann::json;

void read_expert_groups(const Section& config, kernels::RoutingRule& rule) {
  rule.groups = config.count("n_group", kernels::max_expert_groups);
  if (rule.experts % rule.groups != 0 || (rule.groups > 1 && rule.groups == rule.experts)) {
    config.refuse("n_group", "it must divide n_routed_experts into groups of two or more");
  }
  rule.top_k_groups = config.count("topk_group", rule.groups);
  if (rule.experts / rule.groups * rule.top_k_groups < rule.picks) {
    config.refuse("topk_group", "those groups hold fewer experts than num_experts_per_tok");
  }
}

void read_v3_layers(const Section& config, Mixer mixer, Spec& spec) {
  require_uniform_silu_layers(config);
  refuse_partial_rope(config);
  read_latent_rows(config, spec);
  read_mla_rope(config, spec);
  if (!config.flag("rope_interleave", true)) config.refuse("rope_interleave", "only true is supported");
  const int rank = config.count("kv_lora_rank", max_mla_width - spec.attention.rope.channels);
  if (rank % kernels::panel_rows != 0) config.refuse("kv_lora_rank", "it must be a multiple of 16");
  spec.attention.head_dim = rank + spec.attention.rope.channels;
  spec.mla = {.q_lora_rank = config.whole("q_lora_rank", 0, max_part_width, 0),
              .key_dim = config.count("qk_nope_head_dim", max_mla_width),
              .value_dim = config.count("v_head_dim", max_mla_width)};
  spec.intermediate_size = config.count("intermediate_size", max_width);

  config.word("scoring_func", {"sigmoid"});
  read_deepseek_experts(config, kernels::Scoring::sigmoid, spec.moe);
  read_expert_groups(config, spec.moe.rule);
  const std::vector<int> types = mixer == Mixer::sparse_mla
                                     ? config.for_layers("mlp_layer_types", spec.layers, {"dense", "sparse"})
                                     : std::vector<int>();
  const int first_moe = types.empty() ? config.whole("first_k_dense_replace", 0, max_layers) : 0;
  for (int layer = 0; layer < spec.layers; ++layer) {
    const bool is_moe = types.empty() ? layer >= first_moe : types[layer] == 1;
    spec.parts[layer] = {mixer, is_moe ? FeedForward::moe : FeedForward::dense};
  }
}

// transformers pairs the indexer's channels in the family's way, whatever `indexer_rope_interleave` says.
void read_sparse_layers(const Section& config, bool rope_by_halves, Spec& spec) {
  read_v3_layers(config, Mixer::sparse_mla, spec);
  config.for_layers("layer_types", spec.layers,
                    {"indexed_attention", "deepseek_sparse_attention", "full_attention"});
  config.count("q_lora_rank", max_part_width);
  const int experts = spec.moe.rule.experts;
  config.whole("num_experts", experts, experts, experts);
  if (config.flag("mlp_bias")) config.refuse("mlp_bias", "not supported");
  if (config.flag("indexer_rope_interleave", !rope_by_halves) == rope_by_halves)
    config.refuse("indexer_rope_interleave", fmt::format("only {} is supported", !rope_by_halves));
  read_indexer(config, spec);
  spec.indexer.rope_by_halves = rope_by_halves;
}

// For each layer, 1 if it shares the picks of an earlier layer. Three sets of keys can say so.
std::vector<int> read_shared_picks(const Section& config, int layers) {
  if (config.find("indexer_types") != nullptr)
    return config.for_layers("indexer_types", layers, {"full", "shared"});
  constexpr const char* pattern_key = "index_topk_pattern";
  const json* pattern = config.find(pattern_key);
  if (pattern != nullptr && !pattern->is_string())
    return config.for_layers(pattern_key, layers, {"full", "shared"});
  const std::string letters = config.text(pattern_key, "");
  if (pattern != nullptr &&
      (std::ssize(letters) < layers || letters.find_first_not_of("FS") != std::string::npos))
    config.refuse(pattern_key, fmt::format("expected {} letters, each F or S", layers));
  const int period = std::max(config.whole("index_topk_freq", 0, max_layers, 1), 1);
  const int offset = config.whole("index_skip_topk_offset", 0, max_layers, 2);
  std::vector<int> shares(layers);
  for (int layer = 0; layer < layers; ++layer) {
    const bool is_shared =
        pattern != nullptr ? letters[layer] == 'S' : std::max(layer - offset + 1, 0) % period != 0;
    shares[layer] = is_shared ? 1 : 0;
  }
  return shares;
}

}  // namespace

void read_deepseek_v3(const Section& config, Spec& spec) {
  require_full_attention(config);
  if (config.flag("use_sliding_window")) config.refuse("use_sliding_window", "not supported");
  read_v3_layers(config, Mixer::mla, spec);
}

// transformers gives every layer an indexer, and other servers let these keys share the picks.
void read_deepseek_v32(const Section& config, Spec& spec) {
  read_sparse_layers(config, true, spec);
  config.refuse_if_set("index_topk_pattern");
  config.count("index_topk_freq", 1, 1);
  config.for_layers("indexer_types", spec.layers, {"full"});
}

void read_glm5(const Section& config, Spec& spec) {
  read_sparse_layers(config, false, spec);
  const std::vector<int> shares = read_shared_picks(config, spec.layers);
  for (int layer = 0; layer < spec.layers; ++layer) spec.parts[layer].shares = shares[layer] == 1;
  if (!spec.parts[0].shares) return;
  for (const char* key : {"indexer_types", "index_topk_pattern", "index_skip_topk_offset"}) {
    if (config.find(key) != nullptr) config.refuse(key, "the first layer needs an indexer of its own");
  }
}

}  // namespace baton::model
