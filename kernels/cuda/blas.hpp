// Dense GEMMs of 16-bit operands through cuBLASLt, summed in f32.
#pragma once

#include <cublasLt.h>

#include <compare>
#include <vector>

#include "kernels/cuda/runtime.hpp"
#include "kernels/ops/ops.hpp"

namespace baton::kernels::cuda {

// No dimension is 0. Strides are in elements, from one token to the next.
struct BlasShape {
  Dtype dtype;
  Dtype output_dtype;  // f32, or the same as `dtype`.
  int tokens;
  int rows;
  int columns;
  int input_stride;
  int output_stride;

  static BlasShape of(const Gemm& op);
  auto operator<=>(const BlasShape&) const = default;
};

class Blas {
 public:
  using Algorithm = cublasLtMatmulAlgo_t;

  explicit Blas(std::span<std::byte> workspace);

  // A few algorithms without split-K, the fastest first. There may be none.
  std::vector<Algorithm> algorithms_for(const BlasShape& shape) const;

  // Queues the GEMM without its bias and SwiGLU. Returns false, and queues nothing, if the algorithm cannot
  // take this shape. With no algorithm, cuBLASLt chooses freely.
  bool multiply(cudaStream_t stream, const Gemm& op, const Algorithm* algorithm) const;

 private:
  std::span<std::byte> workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference_;
};

}  // namespace baton::kernels::cuda
