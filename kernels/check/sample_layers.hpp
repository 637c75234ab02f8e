// Layers with a state for each sequence, which run step by step on random inputs. A token's inputs depend
// only on its sequence and position, so the same tokens can be run in different steps.
#pragma once

#include "kernels/check/sample_steps.hpp"

namespace baton::kernels::check {

struct WindowShape {
  Dtype kv = Dtype::f32;
  int head_dim = 0;
  int window = 0;
  bool has_sinks = false;
  int query_heads = 1;
  int group_size = 1;
  int group_offset = 0;

  int kv_heads() const { return divide_up(query_heads + group_offset, group_size); }
};

// GQA over a sliding window, with neither norms nor RoPE.
class WindowLayer {
 public:
  WindowLayer(Device& device, Dtype operands, const WindowShape& shape, int sequences);

  // Only stores the tokens' KV. A sequence may start like this at any multiple of `page_tokens`.
  void store(std::span<const Chunk> chunks) { run(chunks, false); }
  // Returns each token's output.
  std::vector<float> step(std::span<const Chunk> chunks) { return run(chunks, true); }

  std::mt19937 random{1};
  TokenInputs queries;
  TokenInputs keys;
  TokenInputs values;
  std::vector<float> sinks;
  float scale;

 private:
  std::vector<float> run(std::span<const Chunk> chunks, bool attends);
  std::vector<float> attend(SampleStep& step, const PagedKv& cache, Activations step_queries) const;

  Device& device_;
  Dtype operands_;
  WindowShape shape_;
  DeviceArrays arrays_;
  PagedKv cache_;
  StatePool pool_;
};

// The short convolution and then the delta rule.
class DeltaLayer {
 public:
  DeltaLayer(Device& device, Dtype operands, const DeltaShape& shape, int key_heads, int sequences);

  // Returns each token's queries and keys after the convolution, and then its output.
  std::vector<float> step(std::span<const Chunk> chunks);

 private:
  // The value heads of another rank, which come before this rank's.
  static constexpr int first_value_head = 3;

  Device& device_;
  Dtype operands_;
  DeltaShape shape_;
  int key_heads_;
  std::mt19937 random_{1};
  DeviceArrays arrays_;
  StatePool pool_;
  std::vector<TokenInputs> conv_inputs_;
  std::vector<const float*> conv_weights_;
  TokenInputs gates_;
  TokenInputs strengths_;
  TokenInputs steps_;
  const float* log_rates_;
  const float* step_biases_;
  const float* norm_weight_;
};

}  // namespace baton::kernels::check
