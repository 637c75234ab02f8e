// DeepSeek-V4: compressed attention, hyper-connections, and experts in every layer.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "kernels/ops/hyper_connections.hpp"
#include "kernels/ops/mla.hpp"
#include "model/config/families/deepseek_keys.hpp"

namespace baton::model {
namespace {

using kernels::max_mla_width;
using nlohmann::json;

constexpr int max_v4_window = 1 << 12;
constexpr int max_sinkhorn_rounds = 1000;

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
    spec.parts[layer] = {
        .mixer = Mixer::compressed, .mlp = FeedForward::moe, .block_tokens = ratio.get<std::uint8_t>()};
  }
}

void read_compressed(const Section& config, Spec& spec) {
  read_block_tokens(config, spec);
  CompressedSpec& compressed = spec.compressed;
  compressed.window = config.count("sliding_window", max_v4_window);
  compressed.rope_theta = config.positive("compress_rope_theta");
  compressed.output_groups = config.count("o_groups", spec.heads);
  if (spec.heads % compressed.output_groups != 0)
    config.refuse("o_groups", "it must divide num_attention_heads");
  compressed.output_rank = config.count("o_lora_rank", max_part_width);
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
    const int tokens = spec.parts[layer].block_tokens;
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
      std::floor(spec.attention.head_dim * config.positive("partial_rotary_factor")) !=
          spec.attention.rope.channels) {
    config.refuse("partial_rotary_factor", "it must agree with qk_rope_head_dim");
  }
  if (config.flag("mlp_bias")) config.refuse("mlp_bias", "not supported");
  // transformers normalizes whatever this says, and SGLang does not.
  if (!spec.moe.rule.normalizes) config.refuse("norm_topk_prob", "only true is supported");
}

// DeepSeek-V4 takes its two thetas from the top of config.json, and does not scale RoPE's magnitude.
void read_v4_rope(const Section& config, Spec& spec) {
  refuse_partial_rope(config, false);
  const double theta = config.positive("rope_theta", spec.attention.rope.theta);
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    if (config.find(key) == nullptr) continue;
    const Section rope = config.section(key);
    if (rope.positive("rope_theta", theta) != theta)
      rope.refuse("rope_theta", "it must equal the rope_theta at the top of config.json");
    if (rope.positive("attention_factor", 1) != 1) rope.refuse("attention_factor", "only 1 is supported");
  }
  read_mla_rope(config, spec);
}

}  // namespace

void read_deepseek_v4(const Section& config, Spec& spec) {
  require_uniform_silu_layers(config);
  spec.names = TensorNames::deepseek;
  read_latent_rows(config, spec);
  read_v4_rope(config, spec);
  config.count("num_key_value_heads", 1, 1);
  spec.attention.head_dim = config.whole("head_dim", spec.attention.rope.channels, max_mla_width);
  spec.mla.q_lora_rank = config.count("q_lora_rank", max_part_width);
  read_compressed(config, spec);
  read_indexer(config, spec);
  spec.hc_streams = {.count = config.count("hc_mult", kernels::max_hc_streams),
                     .sinkhorn_iterations = config.count("hc_sinkhorn_iters", max_sinkhorn_rounds),
                     .epsilon = static_cast<float>(config.positive("hc_eps"))};

  config.word("scoring_func", {"sqrtsoftplus"});
  read_deepseek_experts(config, kernels::Scoring::root_of_softplus, spec.moe);
  spec.moe.tensors = ExpertTensors::separate_deepseek;
  spec.moe.hashed_layers = config.whole("num_hash_layers", 0, max_layers);
  spec.glu.limit = static_cast<float>(config.positive("swiglu_limit"));
  refuse_v4_overrides(config, spec);
}

}  // namespace baton::model
