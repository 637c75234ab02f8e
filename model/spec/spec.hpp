// A model's architecture and sizes, as read from its config.json.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "model/spec/draft_head_spec.hpp"
#include "model/spec/parts.hpp"
#include "model/spec/weight_formats.hpp"

namespace baton::model {

inline constexpr int max_layers = 1 << 10;

// Which key of config.json sets `max_context`. Past any limit but `positions`, the model would need a kind of
// attention that baton lacks.
enum class ContextLimit : std::uint8_t { positions, dual_chunk_attention, sliding_window, attention_chunks };

// What large unquantized matrices become as they are packed.
enum class Quantization : std::uint8_t { none, int8, int4 };

// How a checkpoint names its tensors.
enum class TensorNames : std::uint8_t {
  transformers,    // model.layers.0.self_attn
  language_model,  // model.language_model.layers.0.self_attn, beside a vision tower.
  deepseek         // layers.0.attn
};

// Trivially copyable, because it is stored at the start of the packed weights.
struct Spec {
  int vocab_size = 0;
  int max_context = 0;
  int layers = 0;
  int heads = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  ContextLimit context_limit = ContextLimit::positions;
  std::array<LayerParts, max_layers> parts{};  // The model's layers, and then those of its draft head.
  DraftHeadSpec draft_head;

  AttentionSpec attention;  // For every kind of attention but Mixer::sliding_gqa.
  AttentionSpec sliding;
  GqaOptions gqa;
  DeltaNetSpec delta_net;
  MlaSpec mla;
  IndexerSpec indexer;
  CompressedSpec compressed;

  kernels::Glu glu;
  bool mlp_bias = false;
  MoeSpec moe;

  Norms norms = Norms::before;
  float norm_epsilon = 0;
  float norm_offset = 0;  // Added to each norm's weight.
  HyperConnectionSpec hc_streams;
  bool scales_layers = false;  // The residual is multiplied by a `layer_scalar` at the end of each layer.
  int layer_input_dim = 0;  // Unless 0, each layer has an embedding of this width, and a third block for it.
  float embedding_scale = 1;
  float logit_cap = 0;  // Unless 0, logits become cap * tanh(logit / cap).

  TensorNames names = TensorNames::transformers;
  bool tied_embeddings = false;
  bool has_only_head = false;  // The checkpoint holds the tied table under the head's name.
  WeightFormats formats;
  Quantization quantization = Quantization::none;  // From the cluster's config, not from config.json.
  // From `read_spec`: the config's `dtype` or `torch_dtype`, or f32, the largest, when it has neither. From
  // `Weights::spec`: what the checkpoint's unquantized matrices really are.
  kernels::Dtype weight_dtype = kernels::Dtype::f32;
  // The matrices of Use::unquantized, such as routers, have another type than the rest, and are packed as
  // f32.
  bool has_f32_routers = false;

  std::span<LayerParts> layer_parts() { return std::span(parts).first(layers); }
  std::span<const LayerParts> layer_parts() const { return std::span(parts).first(layers); }

  bool has_draft_head() const { return draft_head.kind != DraftHeadKind::none; }
  // From here on, the draft head's layers count too.
  int all_layers() const { return layers + draft_head.layers; }
  std::span<const LayerParts> all_parts() const { return std::span(parts).first(all_layers()); }
  bool has(Mixer mixer) const;
  bool has(FeedForward mlp) const;
  bool has_experts() const { return has(FeedForward::moe) || has(FeedForward::dense_and_moe); }
  bool has_gqa() const { return has(Mixer::gqa) || has(Mixer::sliding_gqa); }
  bool has_mla() const { return has(Mixer::mla) || has(Mixer::sparse_mla) || has(Mixer::compressed); }
  std::vector<int> layers_with(Mixer mixer) const;
  // How many of those layers do not share.
  int unshared_layers(Mixer mixer) const;
  const AttentionSpec& attention_of(Mixer mixer) const {
    return mixer == Mixer::sliding_gqa ? sliding : attention;
  }
};

Spec without_draft_head(Spec spec);

const char* key_of(ContextLimit limit);

// From "none", "int8" or "int4". Throws std::runtime_error for any other name.
Quantization quantization_named(const std::string& name);

// What the names of a checkpoint's modules start with, except the LM head's, and those of one layer's
// modules.
std::string model_prefix(const Spec& spec);
std::string layer_prefix(const Spec& spec, int layer);
// What the names of the draft head's modules start with, whether or not they belong to one of its layers.
std::string draft_head_prefix(const Spec& spec);
// The names of the embedding and the LM head in a checkpoint, without ".weight".
std::string embedding_module(const Spec& spec);
std::string head_module(const Spec& spec);

// transformers gives the norms of DeepSeek-V3's low-rank queries and KV latents this epsilon, and not
// rms_norm_eps.
inline constexpr float latent_norm_epsilon = 1e-6F;

}  // namespace baton::model
