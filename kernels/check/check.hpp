// Compares a device's kernels with the reference kernels, on small inputs. A rank does this before it serves,
// so a kernel that is wrong on an untested GPU is caught at start.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/device.hpp"

namespace baton::kernels {

// One kind of GQA layer.
struct GqaScope {
  int head_dim = 0;
  bool has_window = false;
  bool has_sinks = false;
  bool norms_values = false;
};

struct IndexerScope {
  int heads = 0;
  int dim = 0;
  Dtype keys = Dtype::f32;
  // Blocks of several tokens come with MLA's sliding window and the compressor. Keys of single tokens come
  // with a LayerNorm.
  int block_tokens = index_block_tokens;
  bool rope_by_halves = false;
};

// The kernels that one model needs. A size of 0 means that the model lacks that part.
struct KernelScope {
  Dtype operands = Dtype::f32;  // As Device::operand_dtype gives them.
  std::vector<Dtype> weights;
  Dtype kv = Dtype::f32;
  std::vector<GqaScope> gqa;
  DeltaShape delta_net;
  int mla_channels = 0;
  int mla_rope_channels = 0;
  int mla_heads = 0;
  IndexerScope indexer;
  RoutingRule routing;
  Dtype expert_weights = Dtype::f32;
  bool has_expert_scales = false;
  bool has_expert_biases = false;
  bool gates_shared_expert = false;
  int hc_streams = 0;
  bool norms_updates = false;
  std::vector<Activation> activations;  // Those that run outside a GEMM.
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
