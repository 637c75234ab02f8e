// Gemma 4's language model: mostly sliding-window GQA, norms on both sides of each block, and GeGLU. One size
// has experts beside its MLPs. The small sizes share KV between layers, and have an embedding for each layer.
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/config/families/shared_keys.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

// transformers makes the last layer a full one, whatever the list says.
void read_mixers(const Section& config, Spec& spec) {
  const std::vector<int> types =
      config.for_layers("layer_types", spec.layers, {"sliding_attention", "full_attention"});
  for (int layer = 0; layer < spec.layers; ++layer) {
    const bool is_full =
        layer + 1 == spec.layers || (types.empty() ? (layer + 1) % 6 == 0 : types[layer] == 1);
    spec.parts[layer].mixer = is_full ? Mixer::gqa : Mixer::sliding_gqa;
  }
}

void read_sharing(const Section& config, Spec& spec) {
  const bool widens = config.flag("use_double_wide_mlp");
  for (LayerParts& layer : spec.layer_parts().last(config.whole("num_kv_shared_layers", 0, spec.layers, 0))) {
    layer.shares = true;
    if (widens) layer.mlp = FeedForward::double_dense;
  }
  for (const LayerParts& layer : spec.layer_parts()) {
    if (spec.unshared_layers(layer.mixer) == 0)
      config.refuse("num_kv_shared_layers",
                    "it leaves a kind of layer with no earlier layer to take KV from");
  }
}

// Newer saves list the two sizes of every full layer in `per_layer_config`, by the layer's number.
AttentionSpec read_listed_full_heads(const Section& config, const Spec& spec) {
  constexpr const char* key = "per_layer_config";
  const Section listed = config.section(key);
  std::vector<AttentionSpec> heads(spec.layers, spec.sliding);
  for (const auto& [name, settings] : config.find(key)->items()) {
    int layer = -1;
    const auto parsed = std::from_chars(name.data(), name.data() + name.size(), layer);
    if (parsed.ptr != name.data() + name.size() || layer < 0)
      config.refuse(key, "expected numbers of layers");
    if (!settings.is_object() ||
        settings.size() != settings.count("head_dim") + settings.count("num_key_value_heads"))
      listed.refuse(name.c_str(), "only head_dim and num_key_value_heads are supported");
    if (layer >= spec.layers) continue;
    heads[layer] =
        read_gqa_heads(listed.section(name.c_str()), spec, spec.sliding.kv_heads, spec.sliding.head_dim);
  }
  for (int layer = 0; layer < spec.layers; ++layer) {
    const AttentionSpec& expected = spec.parts[layer].mixer == Mixer::gqa ? heads.back() : spec.sliding;
    if (heads[layer].kv_heads != expected.kv_heads || heads[layer].head_dim != expected.head_dim)
      config.refuse(key, "all layers of one kind must have the same heads");
  }
  return heads.back();
}

AttentionSpec read_full_heads(const Section& config, const Spec& spec) {
  if (config.find("per_layer_config") != nullptr) return read_listed_full_heads(config, spec);
  const int head_dim = config.count("global_head_dim", kernels::max_head_dim, 512);
  if (head_dim % 2 != 0) config.refuse("global_head_dim", "it must be even");
  int kv_heads = spec.sliding.kv_heads;
  if (config.flag("attention_k_eq_v"))
    kv_heads = config.count("num_global_key_value_heads", max_heads, kv_heads);
  if (spec.heads % kv_heads != 0)
    config.refuse("num_global_key_value_heads", "it must divide num_attention_heads");
  return {.kv_heads = kv_heads, .head_dim = head_dim, .rope = {.channels = head_dim}};
}

// Proportional RoPE pairs all of a head's channels, and turns only a share of the pairs.
RopeSpec proportional_rope(int channels, double theta, double share) {
  return {.channels = channels,
          .theta = theta,
          .still_pairs = channels / 2 - static_cast<int>(share * channels / 2)};
}

RopeSpec read_rope_of(const Section& config, const char* kind, int channels, int max_context) {
  const Section kinds = config.section("rope_parameters");
  const Section rope = kinds.section(kind);
  const double share = rope.positive("partial_rotary_factor", 1);
  if (rope.text("rope_type", "") == "proportional") {
    if (rope.positive("factor", 1) != 1) rope.refuse("factor", "only 1 is supported");
    if (share > 1) rope.refuse("partial_rotary_factor", "it must be at most 1");
    return proportional_rope(channels, rope.positive("rope_theta"), share);
  }
  if (share != 1)
    rope.refuse("partial_rotary_factor", "only 1 is supported, unless rope_type is proportional");
  return read_rope_section(config, rope, {channels, rope.positive("rope_theta")}, max_context);
}

void read_ropes(const Section& config, Spec& spec) {
  config.refuse_if_set("rope_scaling");
  const json* kinds = config.find("rope_parameters");
  if (kinds == nullptr) {
    spec.attention.rope = proportional_rope(spec.attention.head_dim, 1e6, 0.25);
    return;
  }
  for (const char* key : {"rope_type", "type"}) {
    if (kinds->contains(key))
      config.section("rope_parameters")
          .refuse(key, "put RoPE's settings under full_attention and sliding_attention");
  }
  spec.attention.rope = read_rope_of(config, "full_attention", spec.attention.head_dim, spec.max_context);
  if (spec.has(Mixer::sliding_gqa))
    spec.sliding.rope = read_rope_of(config, "sliding_attention", spec.sliding.head_dim, spec.max_context);
}

void read_attention(const Section& config, Spec& spec) {
  config.word("use_bidirectional_attention", {"vision"});
  if (config.flag("attention_bias")) config.refuse("attention_bias", "not supported");
  spec.gqa = {.qk_norm = true, .value_norm = true, .scales_scores = false};
  spec.sliding = read_gqa_heads(config, spec, 4, 256);
  spec.attention = read_full_heads(config, spec);
  spec.attention.has_value_projection = !config.flag("attention_k_eq_v");
  spec.sliding.window = config.count("sliding_window", max_window, 512);
  read_ropes(config, spec);
}

void read_moe(const Section& config, Spec& spec) {
  if (spec.has(FeedForward::double_dense)) config.refuse("use_double_wide_mlp", "not supported with experts");
  read_experts(config, {.picks = "top_k_experts"}, spec.moe);
  spec.moe.rule.normalizes = true;
  spec.moe.rule.logit_scale = static_cast<float>(1 / std::sqrt(spec.hidden_size));
  spec.moe.router = Router::gemma;
  spec.moe.tensors = ExpertTensors::stacked;
  for (LayerParts& layer : spec.layer_parts()) layer.mlp = FeedForward::dense_and_moe;
}

}  // namespace

void read_gemma4(const Section& config, Spec& spec) {
  config.word("hidden_activation", {"gelu_pytorch_tanh"});
  read_mixers(config, spec);
  read_sharing(config, spec);
  read_attention(config, spec);
  spec.intermediate_size = config.count("intermediate_size", max_width);
  spec.glu = kernels::geglu;
  if (config.flag("enable_moe_block")) read_moe(config, spec);

  spec.norms = Norms::before_and_after;
  spec.scales_layers = true;
  spec.layer_input_dim = config.whole("hidden_size_per_layer_input", 0, kernels::max_head_dim, 256);
  if (spec.layer_input_dim > 0)
    config.whole("vocab_size_per_layer_input", spec.vocab_size, spec.vocab_size, spec.vocab_size);
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.hidden_size));
  if (config.find("final_logit_softcapping") != nullptr)
    spec.logit_cap = static_cast<float>(config.positive("final_logit_softcapping"));
  spec.tied_embeddings = true;
}

}  // namespace baton::model
