// Kernels that only move bytes: a packed matrix into rows, and pieces of pages to and from one buffer.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int copy_threads = 256;

template <class Element>
__global__ void unpack(Matrix packed, Element* rows) {
  Element* row = rows + static_cast<std::size_t>(blockIdx.x) * packed.columns;
  for (int column = threadIdx.x; column < packed.columns; column += blockDim.x) {
    row[column] = at<Element>(packed.data + packed.offset(blockIdx.x, column));
  }
}

__global__ void make_copies(const Copy* copies) {
  __shared__ Copy copy;  // It lies across the bus, so one thread fetches it.
  if (threadIdx.x == 0) copy = copies[blockIdx.x];
  __syncthreads();
  for (std::size_t offset = threadIdx.x * sizeof(uint4); offset < copy.bytes;
       offset += blockDim.x * sizeof(uint4)) {
    at<uint4>(copy.target + offset) = at<uint4>(copy.source + offset);
  }
}

}  // namespace

void launch_unpack(cudaStream_t stream, const Matrix& packed, std::byte* rows) {
  const LaunchShape shape{stream, dim3(packed.rows), threads_for(packed.columns / 8)};
  if (packed.dtype == Dtype::f32) {
    launch(unpack<std::uint32_t>, shape, packed, reinterpret_cast<std::uint32_t*>(rows));
  } else {
    launch(unpack<std::uint16_t>, shape, packed, reinterpret_cast<std::uint16_t*>(rows));
  }
}

void launch_copies(cudaStream_t stream, std::span<const Copy> copies) {
  launch(make_copies, {stream, dim3(copies.size()), copy_threads}, copies.data());
}

}  // namespace baton::kernels::cuda
