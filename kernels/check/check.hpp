// Compares a device's kernels with the reference kernels, on small inputs. A rank does this before it serves,
// so a kernel that is wrong on an untested GPU is caught at start.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/device.hpp"

namespace baton::kernels {

// The kernels that one model needs. A size of 0 means that the model lacks that part.
struct KernelScope {
  Dtype operands = Dtype::f32;  // As Device::operand_dtype gives them.
  std::vector<Dtype> weights;
  Dtype kv = Dtype::f32;
  int gqa_head_dim = 0;
  int mla_channels = 0;
  int mla_rope_channels = 0;
  int mla_heads = 0;
  int index_heads = 0;  // A model with an indexer also has the sliding window and the compressor.
  int index_dim = 0;
  Dtype index_keys = Dtype::f32;
  RoutingRule routing;
  Dtype expert_weights = Dtype::f32;
  int hc_streams = 0;
};

// One kernel's check. Its input has `period` different tokens, which each batch repeats. So the reference
// computes only those few tokens, even when a GPU needs a large batch to reach one of its tilings.
struct KernelCheck {
  std::string name;
  double tolerance = 0;  // Relative to 1 + the expected magnitude.
  int period = 1;
  std::vector<int> batches;
  // Runs the kernel, and returns the same number of values for each token. `operands` is f32 on the
  // reference.
  std::function<std::vector<float>(Device& device, Dtype operands, int tokens)> run;
};

std::vector<KernelCheck> kernel_checks(const KernelScope& scope, const Device& device);

struct CheckResult {
  std::optional<std::string> error;  // Such as "value 3 of token 5 in a batch of 29 is 0.25, not 0.5".
  bool has_same_bits = true;         // Whether each token got the same bits in every batch.
};

CheckResult run_check(const KernelCheck& check, Device& device, Dtype operands);

}  // namespace baton::kernels
