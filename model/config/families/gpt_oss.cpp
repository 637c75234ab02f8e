// gpt-oss: GQA with sinks, a sliding window in every other layer, and experts with biases.
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/config/families/shared_keys.hpp"

namespace baton::model {
namespace {

// What transformers assumes for a config that has no settings for RoPE.
RopeSpec released_rope(int channels) {
  constexpr double factor = 32;
  const YarnScaling yarn{.factor = factor,
                         .beta_fast = 32,
                         .beta_slow = 1,
                         .original_context = 4096,
                         .magnitude = 1 + 0.1 * std::log(factor),
                         .truncates = false};
  return {channels, 150000, yarn};
}

void read_attention_with_sinks(const Section& config, Spec& spec) {
  refuse_partial_rope(config);
  const bool has_bias = config.flag("attention_bias", true);
  spec.gqa = {.qkv_bias = has_bias, .output_bias = has_bias, .sinks = true};
  spec.attention = read_gqa_heads(config, spec, 8, 64);
  spec.attention.rope = read_rope(config, released_rope(spec.attention.head_dim), spec.max_context);
  spec.sliding = spec.attention;
  spec.sliding.window = config.count("sliding_window", max_window, 128);
}

}  // namespace

void read_gpt_oss(const Section& config, Spec& spec) {
  config.refuse_if_set("per_layer_config");
  const std::vector<int> types =
      config.for_layers("layer_types", spec.layers, {"sliding_attention", "full_attention"});
  for (int layer = 0; layer < spec.layers; ++layer) {
    const bool is_full = (types.empty() ? layer % 2 : types[layer]) == 1;
    spec.parts[layer] = {is_full ? Mixer::gqa : Mixer::sliding_gqa, FeedForward::moe};
  }
  read_attention_with_sinks(config, spec);

  const char* count_key = config.find("num_experts") != nullptr ? "num_experts" : "num_local_experts";
  read_experts(config, {.experts = count_key, .width = "intermediate_size"}, spec.moe);
  spec.moe.rule.normalizes = true;
  spec.moe.router = Router::gpt_oss;
  spec.moe.tensors = ExpertTensors::interleaved;
  spec.glu = {.limit = static_cast<float>(config.positive("swiglu_limit", 7)),
              .slope = static_cast<float>(config.positive("swiglu_alpha", 1.702)),
              .up_offset = 1};
  spec.weight_dtype = kernels::Dtype::bf16;  // The releases' configs name none.
}

}  // namespace baton::model
