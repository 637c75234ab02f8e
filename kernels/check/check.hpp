// Holds a device's kernels to the reference ones, on small samples. A rank does so before it serves, which is
// what makes a kernel safe on a card that it has never met.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/device.hpp"

namespace baton::kernels {

// The kernels that one model needs. A size of 0 stands for a part that it lacks.
struct KernelScope {
  Dtype operands = Dtype::f32;  // As Device::operand_dtype gives them.
  std::vector<Dtype> weights;
  Dtype kv = Dtype::f32;
  int gqa_head_dim = 0;
  int mla_channels = 0;
  int mla_rope_channels = 0;
  int mla_heads = 0;
  int index_heads = 0;  // With an indexer come the window and the compressor.
  int index_dim = 0;
  Dtype index_keys = Dtype::f32;
  RoutingRule routing;
  Dtype expert_weights = Dtype::f32;
  int hc_streams = 0;
};

// A sample has `period` different tokens, which a batch repeats. So the reference has little to do, however
// large the batches are that a GPU needs to reach each of its tilings.
struct KernelCheck {
  std::string name;
  double tolerance = 0;  // Relative to 1 + the expected magnitude.
  int period = 1;
  std::vector<int> batches;
  // Returns as many values for each token. `operands` is f32 on the reference.
  std::function<std::vector<float>(Device& device, Dtype operands, int tokens)> run;
};

std::vector<KernelCheck> kernel_checks(const KernelScope& scope, const Device& device);

struct CheckResult {
  std::optional<std::string> error;  // Such as "value 3 of token 5 in a batch of 29 is 0.25, not 0.5".
  bool has_same_bits = true;         // In every batch.
};

CheckResult run_check(const KernelCheck& check, Device& device, Dtype operands);

}  // namespace baton::kernels
