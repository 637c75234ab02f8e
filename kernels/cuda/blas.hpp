// Dense products through cuBLASLt, summed in f32.
#pragma once

#include <cublasLt.h>

#include <compare>
#include <map>

#include "kernels/cuda/runtime.hpp"
#include "kernels/ops.hpp"

namespace baton::kernels::cuda {

class Blas {
 public:
  explicit Blas(std::size_t workspace_bytes);

  // [token][row] of the weights, with `stride` elements from one token to the next.
  struct Output {
    void* data = nullptr;
    Dtype dtype = Dtype::f32;  // f32, or the weights'.
    int stride = 0;
  };

  // The input is of the weights' type. No dimension is 0.
  void multiply(cudaStream_t stream, const Activations& input, const Matrix& weights, const Output& output);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Shape {
    Dtype dtype;
    Dtype output_dtype;
    int tokens;
    int rows;
    int columns;
    int input_stride;
    int output_stride;

    auto operator<=>(const Shape&) const = default;
  };

  struct Plan {
    Layout weights;
    Layout input;
    Layout output;
    cublasLtMatmulAlgo_t algorithm{};
  };

  const Plan& plan_for(const Shape& shape);
  Plan make_plan(const Shape& shape) const;

  std::size_t workspace_bytes_;
  DeviceMemory workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference_;
  std::map<Shape, Plan> plans_;
};

}  // namespace baton::kernels::cuda
