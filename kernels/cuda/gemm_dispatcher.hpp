// Gives each GEMM to cuBLASLt, to baton's tensor-core kernel or to the scalar kernel.
//
// The tensor-core kernel defines the bits. cuBLASLt takes the large dense GEMMs, but only with an algorithm
// that has given exactly the same bits on this GPU. An algorithm is pinned for each shape and power of two of
// tokens, when it is first needed. So neither the batch nor the library's version changes a token's logits.
#pragma once

#include <map>
#include <optional>

#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/launches.hpp"

namespace baton::kernels::cuda {

// The activation type that tensor cores multiply with these weights. f32 weights do not use tensor cores.
constexpr Dtype tensor_core_operands(Dtype weights) {
  return is_scaled(weights) ? Dtype::bf16 : weights;
}

class GemmDispatcher {
 public:
  GemmDispatcher(Scratch scratch, int multiprocessors);

  // With `marks`, as Device::checked_gemm. The first call with a shape may wait for the stream.
  void gemm(cudaStream_t stream, std::span<const Gemm> ops, float* marks);
  void grouped_gemm(cudaStream_t stream, const GroupedGemm& op) const;
  void moe(cudaStream_t stream, const Moe& op) const;

 private:
  void launch_own(cudaStream_t stream, Gemms gemms) const;
  void launch_own(cudaStream_t stream, const Gemm& op) const;
  bool suits_library(const Gemm& op) const;
  void multiply_with_library(cudaStream_t stream, const Gemm& op);
  // Runs the GEMM without its bias and SwiGLU.
  void sum_with_library(cudaStream_t stream, const Gemm& op);
  bool gives_our_bits(cudaStream_t stream, const Gemm& op, const Blas::Algorithm& algorithm);

  Scratch scratch_;
  int multiprocessors_;
  std::size_t workspace_bytes_;
  DeviceMemory workspace_;
  Blas blas_;
  DeviceMemory split_sums_;
  DeviceMemory arrivals_;
  PinnedWord differs_;
  std::map<BlasShape, std::optional<Blas::Algorithm>> pinned_;
};

}  // namespace baton::kernels::cuda
