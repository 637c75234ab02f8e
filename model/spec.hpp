// What a model is, as its config.json says: a dense decoder of the Llama, Qwen2 or Qwen3 architecture.
#pragma once

#include <filesystem>
#include <optional>

#include "kernels/dtype.hpp"

namespace baton::model {

// Llama 3 slows the rotation of long wavelengths by `factor`, and blends between the two bounds.
struct Llama3RopeScaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  int original_context = 0;
};

// Trivially copyable: it heads the packed weights.
struct Spec {
  int vocab_size = 0;
  int max_context = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  float norm_epsilon = 0;
  double rope_theta = 0;
  std::optional<Llama3RopeScaling> rope_scaling;
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  bool tied_embeddings = false;
  // From `read_spec`: the config's `dtype` or `torch_dtype`, or f32, the largest, when it has neither.
  // From `Weights::spec`: what the checkpoint's matrices really are.
  kernels::Dtype weight_dtype = kernels::Dtype::f32;
};

// Throws std::runtime_error, naming the key, for a config that is malformed or asks for what is not built.
Spec read_spec(const std::filesystem::path& folder);

}  // namespace baton::model
