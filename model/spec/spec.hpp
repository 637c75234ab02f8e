// What a model is, as its config.json says.
#pragma once

#include <array>
#include <bitset>
#include <filesystem>
#include <limits>
#include <string>
#include <variant>

#include "kernels/ops/moe.hpp"

namespace baton::model {

inline constexpr int max_layers = 1 << 10;

// An fp8 checkpoint has one scale for each square of this many rows and columns.
inline constexpr int fp8_tile = 128;

// Llama 3 slows the rotation of long wavelengths by `factor`, and blends between the two bounds.
struct Llama3RopeScaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  int original_context = 0;
};

// YaRN slows by `factor` the rotations that turn too seldom in the original context, and blends likewise.
struct YarnScaling {
  double factor = 1;
  double fast_turns = 0;
  double slow_turns = 0;
  int original_context = 0;
  double magnitude = 1;     // Of the rotations.
  double score_factor = 1;  // For the attention scores.
};

using RopeScaling = std::variant<std::monostate, Llama3RopeScaling, YarnScaling>;

enum class AttentionKind : std::uint8_t {
  gqa,        // Keys and values for each KV head.
  mla,        // DeepSeek-V3: one row for each token.
  compressed  // DeepSeek-V4: a window of such rows, and one for each block of tokens.
};

struct MoeSpec {
  std::bitset<max_layers> layers;  // The others have a dense MLP.
  kernels::RoutingRule rule;
  int width = 0;
  int shared_width = 0;   // Of the MLP that every token takes too.
  int hashed_layers = 0;  // In the first ones, the token names its experts.
  bool has_bias = false;
  float limit = std::numeric_limits<float>::infinity();
};

struct MlaSpec {
  int query_rank = 0;  // 0: queries come straight from the hidden state.
  int key_dim = 0;     // The part of a head's key that the row stands for. These two are only DeepSeek-V3's.
  int value_dim = 0;
};

struct CompressedSpec {
  static constexpr int long_block_tokens = 128;

  std::array<std::uint8_t, max_layers> block_tokens{};  // 0, 4 with the indexer, or 128.
  int window = 0;
  double rope_theta = 0;  // For the layers with blocks, which alone are scaled.
  int output_groups = 0;
  int output_rank = 0;
  int index_heads = 0;
  int index_dim = 0;
  int index_picks = 0;
};

// Hyper-connections. With no strands, the residual is a plain sum.
struct HyperConnectionSpec {
  int count = 0;
  int rounds = 0;
  float epsilon = 0;
};

// The key of config.json that sets `max_context`. Past the others, a model attends in a way that is not
// built.
enum class ContextLimit : std::uint8_t { positions, dual_chunk_attention, sliding_window, attention_chunks };

// Trivially copyable: it heads the packed weights. The padding after it is part of the digest that names
// stored pages, so a change of its size turns them all into misses.
struct Spec {
  int vocab_size = 0;
  int max_context = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // With latent rows, their size.
  int rope_dim = 0;  // Its last channels.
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
  bool has_fp8_projections = false;
  bool has_fp4_experts = false;
  bool quantizes = false;  // Not from config.json: large plain matrices become int8 as they are packed.
  // From `read_spec`: the config's `dtype` or `torch_dtype`, or f32, the largest, when it has neither.
  // From `Weights::spec`: what the checkpoint's plain matrices really are.
  kernels::Dtype weight_dtype = kernels::Dtype::f32;
};

// Throws std::runtime_error, naming the key, for a config that is malformed or asks for what is not built.
Spec read_spec(const std::filesystem::path& folder);

const char* key_of(ContextLimit limit);

// The names of the two vocabulary tables in a checkpoint, without ".weight".
std::string embedding_module(const Spec& spec);
std::string head_module(const Spec& spec);

// transformers gives the norms of DeepSeek-V3's low-rank queries and rows this epsilon, and not rms_norm_eps.
inline constexpr float latent_norm_epsilon = 1e-6F;

}  // namespace baton::model
