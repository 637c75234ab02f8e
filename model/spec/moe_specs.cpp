#include "model/spec/moe_specs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "kernels/ops/hyper_connections.hpp"
#include "kernels/ops/mla.hpp"

namespace baton::model {
namespace {

using kernels::max_mla_width;
using nlohmann::json;

// Low enough that the rows of all a layer's experts, or of all its heads, can be counted in an int.
constexpr int max_part_width = 1 << 16;
constexpr int max_shared_experts = 16;
constexpr int max_window = 1 << 12;
constexpr int max_index_picks = 1 << 14;
constexpr int max_sinkhorn_rounds = 1000;

void read_experts(const Section& config, const char* count_key, kernels::Scoring scoring, MoeSpec& experts) {
  experts.rule.scoring = scoring;
  experts.rule.experts = config.count(count_key, kernels::max_experts);
  experts.rule.picks =
      config.count("num_experts_per_tok", std::min(kernels::max_experts_per_token, experts.rule.experts));
  experts.width = config.count("moe_intermediate_size", max_part_width);
}

void read_deepseek_experts(const Section& config, kernels::Scoring scoring, MoeSpec& experts) {
  config.word("topk_method", {"noaux_tc"});
  config.count("moe_layer_freq", 1, 1);
  read_experts(config, "n_routed_experts", scoring, experts);
  const int count = experts.rule.experts;
  config.whole("num_local_experts", count, count, count);  // transformers' other name for it.
  experts.rule.normalizes = config.flag("norm_topk_prob", true);
  experts.rule.scale = static_cast<float>(config.positive("routed_scaling_factor"));
  experts.shared_width = experts.width * config.whole("n_shared_experts", 0, max_shared_experts);
  experts.has_bias = true;
}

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

void read_latent_rows(const Section& config, Spec& spec) {
  if (config.flag("attention_bias")) config.refuse("attention_bias", "not supported with MLA");
  spec.kv_heads = 1;
  spec.rope_dim = config.count("qk_rope_head_dim", max_mla_width / 2);
  if (spec.rope_dim % 2 != 0) config.refuse("qk_rope_head_dim", "it must be even");
}

// The list may be longer than the model's layers, for its MTP (draft) layers.
void read_block_tokens(const Section& config, Spec& spec) {
  const json* ratios = config.find("compress_ratios");
  if (ratios == nullptr || !ratios->is_array() || std::ssize(*ratios) < spec.layers) {
    config.refuse("compress_ratios", fmt::format("expected a list of {} numbers or more", spec.layers));
  }
  for (int layer = 0; layer < spec.layers; ++layer) {
    const json& ratio = (*ratios)[layer];
    if (ratio != 0 && ratio != kernels::index_block_tokens && ratio != CompressedSpec::long_block_tokens) {
      config.refuse("compress_ratios", "only 0, 4 and 128 are supported");
    }
    spec.compressed.block_tokens[layer] = ratio.get<std::uint8_t>();
  }
}

void read_compressed(const Section& config, Spec& spec) {
  read_block_tokens(config, spec);
  CompressedSpec& compressed = spec.compressed;
  compressed.window = config.count("sliding_window", max_window);
  compressed.rope_theta = config.positive("compress_rope_theta");
  compressed.output_groups = config.count("o_groups", spec.heads);
  if (spec.heads % compressed.output_groups != 0)
    config.refuse("o_groups", "it must divide num_attention_heads");
  compressed.output_rank = config.count("o_lora_rank", max_part_width);
  compressed.index_heads = config.count("index_n_heads", max_heads);
  compressed.index_dim = config.whole("index_head_dim", spec.rope_dim, max_mla_width);
  compressed.index_top_k = config.count("index_topk", max_index_picks);
}

template <class TypeOfLayer>
void require_layer_types(const Section& config, const char* key, const char* older_key, int layers,
                         TypeOfLayer type_of) {
  const json* types = config.find(key);
  if (types == nullptr) return;
  bool agrees = types->is_array() && std::ssize(*types) >= layers;
  for (int layer = 0; agrees && layer < layers; ++layer) agrees = (*types)[layer] == type_of(layer);
  if (!agrees) config.refuse(key, fmt::format("it must agree with {}", older_key));
}

// transformers has its own keys for the settings that DeepSeek's keys give, and its own keys win.
void refuse_v4_overrides(const Section& config, const Spec& spec) {
  constexpr int short_tokens = kernels::index_block_tokens;
  constexpr int long_tokens = CompressedSpec::long_block_tokens;
  require_layer_types(config, "layer_types", "compress_ratios", spec.layers, [&](int layer) {
    const int tokens = spec.compressed.block_tokens[layer];
    if (tokens == 0) return "sliding_attention";
    return tokens == short_tokens ? "compressed_sparse_attention" : "heavily_compressed_attention";
  });
  require_layer_types(config, "mlp_layer_types", "num_hash_layers", spec.layers,
                      [&](int layer) { return layer < spec.moe.hashed_layers ? "hash_moe" : "moe"; });
  const auto require_rates = [&](const Section& rates, const char* short_key, const char* long_key) {
    rates.whole(short_key, short_tokens, short_tokens, short_tokens);
    rates.whole(long_key, long_tokens, long_tokens, long_tokens);
  };
  require_rates(config, "compress_rate_csa", "compress_rate_hca");
  if (config.find("compress_rates") != nullptr)
    require_rates(config.section("compress_rates"), "compressed_sparse_attention",
                  "heavily_compressed_attention");
  if (config.find("partial_rotary_factor") != nullptr &&
      std::floor(spec.head_dim * config.positive("partial_rotary_factor")) != spec.rope_dim) {
    config.refuse("partial_rotary_factor", "it must agree with qk_rope_head_dim");
  }
  if (config.flag("mlp_bias")) config.refuse("mlp_bias", "not supported");
  // transformers normalizes whatever this says, and SGLang does not.
  if (!spec.moe.rule.normalizes) config.refuse("norm_topk_prob", "only true is supported");
}

}  // namespace

void read_qwen3_experts(const Section& config, Spec& spec) {
  const char* count_key = config.find("num_local_experts") != nullptr ? "num_local_experts" : "num_experts";
  read_experts(config, count_key, kernels::Scoring::softmax, spec.moe);
  spec.moe.rule.normalizes = config.flag("norm_topk_prob");
  const int step = config.count("decoder_sparse_step", max_layers, 1);
  const json* dense = config.find("mlp_only_layers");
  if (dense != nullptr && !dense->is_array()) config.refuse("mlp_only_layers", "expected a list");
  for (int layer = step - 1; layer < spec.layers; layer += step) {
    spec.moe.layers[layer] =
        dense == nullptr || std::find(dense->begin(), dense->end(), layer) == dense->end();
  }
}

void read_deepseek_v3(const Section& config, Spec& spec) {
  spec.attention = AttentionKind::mla;
  read_latent_rows(config, spec);
  if (!config.flag("rope_interleave", true)) config.refuse("rope_interleave", "only true is supported");
  const int rank = config.count("kv_lora_rank", max_mla_width - spec.rope_dim);
  if (rank % kernels::panel_rows != 0) config.refuse("kv_lora_rank", "it must be a multiple of 16");
  spec.head_dim = rank + spec.rope_dim;
  spec.mla = {.q_lora_rank = config.whole("q_lora_rank", 0, max_part_width, 0),
              .key_dim = config.count("qk_nope_head_dim", max_mla_width),
              .value_dim = config.count("v_head_dim", max_mla_width)};
  spec.intermediate_size = config.count("intermediate_size", max_width);

  config.word("scoring_func", {"sigmoid"});
  read_deepseek_experts(config, kernels::Scoring::sigmoid, spec.moe);
  read_expert_groups(config, spec.moe.rule);
  for (int layer = config.whole("first_k_dense_replace", 0, max_layers); layer < spec.layers; ++layer) {
    spec.moe.layers[layer] = true;
  }
}

void read_deepseek_v4(const Section& config, Spec& spec) {
  spec.attention = AttentionKind::compressed;
  read_latent_rows(config, spec);
  config.count("num_key_value_heads", 1, 1);
  spec.head_dim = config.whole("head_dim", spec.rope_dim, max_mla_width);
  spec.mla.q_lora_rank = config.count("q_lora_rank", max_part_width);
  read_compressed(config, spec);
  spec.hc_streams = {.count = config.count("hc_mult", kernels::max_hc_streams),
                     .sinkhorn_iterations = config.count("hc_sinkhorn_iters", max_sinkhorn_rounds),
                     .epsilon = static_cast<float>(config.positive("hc_eps"))};

  config.word("scoring_func", {"sqrtsoftplus"});
  read_deepseek_experts(config, kernels::Scoring::root_of_softplus, spec.moe);
  spec.moe.layers.set();
  spec.moe.hashed_layers = config.whole("num_hash_layers", 0, max_layers);
  spec.moe.limit = static_cast<float>(config.positive("swiglu_limit"));
  refuse_v4_overrides(config, spec);
}

}  // namespace baton::model
