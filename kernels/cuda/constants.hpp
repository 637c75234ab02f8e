// A GPU's copies of the weights. Each copy is complete when place() returns, since a GEMM reads weights
// without waiting for the kernels before it.
#pragma once

#include <vector>

#include "kernels/cuda/launches.hpp"

namespace baton::kernels::cuda {

class Constants {
 public:
  explicit Constants(Scratch scratch) : scratch_(scratch) {}

  // A quantized matrix keeps its type. Any other matrix is rounded to `dtype`.
  Matrix place(cudaStream_t stream, const Matrix& host, Dtype dtype);
  const float* place(cudaStream_t stream, std::span<const float> host);

 private:
  std::byte* allocate(std::size_t bytes) { return memory_.emplace_back(allocate_on_device(bytes)).get(); }

  Scratch scratch_;
  std::vector<DeviceMemory> memory_;
};

}  // namespace baton::kernels::cuda
