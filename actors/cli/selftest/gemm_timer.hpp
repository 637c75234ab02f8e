// Times bare GEMMs and copies. The data is random, since on zeros a GPU draws less power and runs faster.
#pragma once

#include <vector>

#include "kernels/device.hpp"
#include "model/spec/spec.hpp"

namespace baton::selftest {

// The best rates that a device reaches. On a GPU, each GEMM is the faster of baton's kernel and cuBLASLt's
// free choice.
struct Ceilings {
  double bytes_per_second = 0;  // The better of a copy (counting reads and writes) and a GEMV.
  double flops_per_second = 0;  // A square GEMM of bf16 weights.
};

Ceilings measure_ceilings(kernels::Device& device);

struct GemmSeconds {
  double same_bits = 0;
  double any_bits = 0;
};

// How long a dense layer's QKV, output, gate-and-up and down GEMMs take in bf16, for each number of tokens.
std::vector<GemmSeconds> time_layer_gemms(kernels::Device& device, const model::Spec& spec,
                                          const std::vector<int>& token_counts);

}  // namespace baton::selftest
