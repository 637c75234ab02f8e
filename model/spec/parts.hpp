// The parts that layers are made of, and their sizes.
#pragma once

#include "kernels/ops/moe.hpp"
#include "model/spec/expert_tensors.hpp"
#include "model/spec/rope_spec.hpp"

namespace baton::model {

// The part of a layer through which tokens see earlier tokens.
enum class Mixer : std::uint8_t {
  gqa,          // Keys and values for each KV head.
  sliding_gqa,  // The same, for a window of the last tokens.
  delta_net,    // Qwen3.5's gated delta net, whose state has a fixed size.
  mla,          // DeepSeek-V3: one latent row for each token.
  sparse_mla,   // DeepSeek-V3.2 and GLM-5: MLA over the rows that an indexer picks.
  compressed    // DeepSeek-V4: a sliding window of such rows, and a row for each block of tokens.
};

enum class FeedForward : std::uint8_t {
  dense,
  double_dense,  // Twice the model's `intermediate_size`.
  moe,
  dense_and_moe  // Gemma 4: both, each with norms of its own.
};

// Where a layer's norms are: before each block, or also between each block and the residual.
enum class Norms : std::uint8_t { before, before_and_after };

struct LayerParts {
  Mixer mixer = Mixer::gqa;
  FeedForward mlp = FeedForward::dense;
  // The layer takes over the KV (in GQA) or the picks (in sparse MLA) of the last layer before it that has
  // the same mixer and does not share.
  bool shares = false;
  std::uint8_t block_tokens = 0;  // For Mixer::compressed: 0, 4 with the indexer, or 128.
};

struct AttentionSpec {
  int kv_heads = 0;
  int head_dim = 0;                  // With MLA, the size of a cached row.
  RopeSpec rope;                     // GQA applies it to a head's first channels, and MLA to a row's last.
  int window = 0;                    // For Mixer::sliding_gqa.
  bool has_value_projection = true;  // Otherwise the values come from the keys' projection.
};

// What a family adds to GQA, with or without a window.
struct GqaOptions {
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;
  bool value_norm = false;  // It has no weight.
  bool output_gate = false;
  bool sinks = false;
  bool scales_scores = true;  // By 1 / sqrt(head_dim).
};

struct DeltaNetSpec {
  int key_heads = 0;
  int value_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  int taps = 0;  // Of the convolution.
};

struct MlaSpec {
  int q_lora_rank = 0;  // 0: queries come straight from the hidden state.
  // qk_nope_head_dim: the part of a head's key without RoPE. DeepSeek-V4 has neither this nor `value_dim`.
  int key_dim = 0;
  int value_dim = 0;
};

struct IndexerSpec {
  int heads = 0;
  int dim = 0;
  int top_k = 0;
  bool rope_by_halves = false;
};

struct CompressedSpec {
  static constexpr int long_block_tokens = 128;

  int window = 0;
  double rope_theta = 0;  // For the layers with blocks. Only those layers have RoPE scaling.
  int output_groups = 0;
  int output_rank = 0;
};

// A router's module and its tensors, by the family that introduced them.
enum class Router : std::uint8_t {
  qwen,      // `gate`.
  deepseek,  // `gate`, with a bias that only chooses.
  gpt_oss,   // `router`, with a bias on its logits.
  gemma      // `router.proj`, with a scale for each expert.
};

struct MoeSpec {
  kernels::RoutingRule rule;
  Router router = Router::qwen;
  ExpertTensors tensors = ExpertTensors::separate;
  int width = 0;
  int shared_width = 0;       // The width of the shared expert, which every token takes too.
  bool gates_shared = false;  // The shared expert's result is multiplied by a sigmoid gate.
  int hashed_layers = 0;      // How many of the first layers choose experts by the token's id.
};

// Hyper-connections. With a `count` of 0 streams, the residual is an ordinary sum.
struct HyperConnectionSpec {
  int count = 0;
  int sinkhorn_iterations = 0;
  float epsilon = 0;
};

}  // namespace baton::model
