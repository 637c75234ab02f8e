// The forward pass of Llama, Qwen2 and Qwen3 on one rank, written once for every device.
#pragma once

#include "kernels/collective.hpp"
#include "model/kv_cache.hpp"
#include "model/rank_weights.hpp"
#include "model/step_plan.hpp"

namespace baton::model {

// Logits are made for this many rows at a time. That is enough for the head's matmul to be bound by
// arithmetic, and it keeps a large vocabulary's logits to tens of megabytes.
inline constexpr int max_logit_rows = 48;

struct DecoderBuffers {
  DecoderBuffers(Workspace& workspace, const Spec& spec, Shard shard, RunnerLimits limits);

  kernels::Activations residual;
  kernels::Activations normed;
  kernels::Activations update;  // What a block adds to the residual.
  kernels::Activations queries;
  kernels::Activations keys;
  kernels::Activations values;
  kernels::Activations attended;
  kernels::Activations inner;
  kernels::Activations last_residual;  // Of the tokens that a draw follows.
  kernels::Activations logit_blocks;   // [rank][row][block], with more than one rank.
  kernels::Activations logits;
};

class Decoder {
 public:
  Decoder(kernels::Device& device, kernels::Collective* collective, const Weights& weights, KvCache& cache,
          Shard shard, const DecoderBuffers& buffers);

  // Stores every token's KV, and leaves the final state of each token that a draw follows. The plan's
  // negative tokens are looked up in `last_draws`.
  void forward(const StepPlan& plan, const kernels::DrawResult* last_draws);

  // For at most `max_logit_rows` of the plan's draws; whole on every rank, and valid until the next call.
  kernels::Activations logits(int first_draw, int draws);

 private:
  void attend(const StepPlan& plan, int layer);
  void finish_layer(int layer, kernels::Activations attended, kernels::Activations residual);
  void add_projection(kernels::Activations input, const Linear& linear, std::span<const int> slice_ends,
                      kernels::Activations residual, const kernels::Norm& next_norm);
  kernels::PagedKv layer_cache(int layer) const;
  void matmul(const kernels::Matmul& op) { device_.matmul({&op, 1}); }

  kernels::Device& device_;
  kernels::Collective* collective_;
  KvCache& cache_;
  int head_dim_;
  Shard shard_;
  RankShape shape_;
  RankWeights weights_;
  DecoderBuffers buffers_;
};

}  // namespace baton::model
