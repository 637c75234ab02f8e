// A model's architecture and sizes, as read from its config.json.
#pragma once

#include <array>
#include <bitset>
#include <filesystem>
#include <limits>
#include <string>
#include <variant>

#include "kernels/ops/moe.hpp"
#include "model/spec/weight_formats.hpp"

namespace baton::model {

inline constexpr int max_layers = 1 << 10;

// Llama 3's RoPE scaling: divides the low frequencies by `factor`, and blends between the two bounds.
struct Llama3RopeScaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  int original_context = 0;
};

// YaRN's RoPE scaling: divides by `factor` the frequencies that make under `beta_slow` full turns in the
// original context, keeps those that make over `beta_fast`, and blends between them.
struct YarnScaling {
  double factor = 1;
  double beta_fast = 0;
  double beta_slow = 0;
  int original_context = 0;
  double magnitude = 1;     // Multiplies RoPE's cosines and sines.
  double score_factor = 1;  // Multiplies the attention scores.
};

using RopeScaling = std::variant<std::monostate, Llama3RopeScaling, YarnScaling>;

enum class AttentionKind : std::uint8_t {
  gqa,        // Keys and values for each KV head.
  mla,        // DeepSeek-V3: one latent row for each token.
  compressed  // DeepSeek-V4: a sliding window of such rows, and a row for each block of tokens.
};

struct MoeSpec {
  std::bitset<max_layers> layers;  // The MoE layers. The others have a dense MLP.
  kernels::RoutingRule rule;
  int width = 0;
  int shared_width = 0;   // The width of the shared expert, which every token takes too.
  int hashed_layers = 0;  // How many of the first layers choose experts by the token's id.
  bool has_bias = false;
  float limit = std::numeric_limits<float>::infinity();
};

struct MlaSpec {
  int q_lora_rank = 0;  // 0: queries come straight from the hidden state.
  // qk_nope_head_dim: the part of a head's key without RoPE. Only DeepSeek-V3 has this and `value_dim`.
  int key_dim = 0;
  int value_dim = 0;
};

struct CompressedSpec {
  static constexpr int long_block_tokens = 128;

  std::array<std::uint8_t, max_layers> block_tokens{};  // 0, 4 with the indexer, or 128.
  int window = 0;
  double rope_theta = 0;  // For the layers with blocks. Only those layers have RoPE scaling.
  int output_groups = 0;
  int output_rank = 0;
  int index_heads = 0;
  int index_dim = 0;
  int index_top_k = 0;
};

// Hyper-connections. With a `count` of 0 streams, the residual is an ordinary sum.
struct HyperConnectionSpec {
  int count = 0;
  int sinkhorn_iterations = 0;
  float epsilon = 0;
};

// Which key of config.json sets `max_context`. Past any limit but `positions`, the model would need a kind of
// attention that baton lacks.
enum class ContextLimit : std::uint8_t { positions, dual_chunk_attention, sliding_window, attention_chunks };

// What large unquantized matrices become as they are packed.
enum class Quantization : std::uint8_t { none, int8, int4 };

// Trivially copyable, because it is stored at the start of the packed weights.
struct Spec {
  int vocab_size = 0;
  int max_context = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // With MLA, the size of a cached row.
  int rope_dim = 0;  // How many of the last channels get RoPE.
  int hidden_size = 0;
  int intermediate_size = 0;
  float norm_epsilon = 0;
  double rope_theta = 0;
  RopeScaling rope_scaling;
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  bool tied_embeddings = false;
  bool has_only_head = false;  // The checkpoint holds the tied table under the head's name.
  ContextLimit context_limit = ContextLimit::positions;
  AttentionKind attention = AttentionKind::gqa;
  MlaSpec mla;
  CompressedSpec compressed;
  HyperConnectionSpec hc_streams;
  MoeSpec moe;
  WeightFormats formats;
  Quantization quantization = Quantization::none;  // From the cluster's config, not from config.json.
  // From `read_spec`: the config's `dtype` or `torch_dtype`, or f32, the largest, when it has neither. From
  // `Weights::spec`: what the checkpoint's unquantized matrices really are.
  kernels::Dtype weight_dtype = kernels::Dtype::f32;
};

// Throws std::runtime_error, naming the key, for a config that is malformed or asks for a feature that baton
// lacks.
Spec read_spec(const std::filesystem::path& folder);

const char* key_of(ContextLimit limit);

// From "none", "int8" or "int4". Throws std::runtime_error for any other name.
Quantization quantization_named(const std::string& name);

// The names of the embedding and the LM head in a checkpoint, without ".weight".
std::string embedding_module(const Spec& spec);
std::string head_module(const Spec& spec);

// transformers gives the norms of DeepSeek-V3's low-rank queries and KV latents this epsilon, and not
// rms_norm_eps.
inline constexpr float latent_norm_epsilon = 1e-6F;

}  // namespace baton::model
