// Kernels that only move bytes: a packed matrix into rows, and pieces of pages to and from one buffer.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int copy_threads = 256;

template <class Word>
__global__ void unpack(Matrix packed, Word* rows) {
  const int words = packed.columns / word_columns(packed.dtype);
  Word* row = rows + static_cast<std::size_t>(blockIdx.x) * words;
  for (int word = threadIdx.x; word < words; word += blockDim.x) {
    row[word] = at<Word>(packed.data + packed.offset(blockIdx.x, word * word_columns(packed.dtype)));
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
  if (bytes_of(packed.dtype, word_columns(packed.dtype)) == sizeof(std::uint32_t)) {
    launch(unpack<std::uint32_t>, shape, packed, reinterpret_cast<std::uint32_t*>(rows));
  } else {
    launch(unpack<std::uint16_t>, shape, packed, reinterpret_cast<std::uint16_t*>(rows));
  }
}

void launch_copies(cudaStream_t stream, std::span<const Copy> copies) {
  launch(make_copies, {stream, dim3(copies.size()), copy_threads}, copies.data());
}

}  // namespace baton::kernels::cuda
