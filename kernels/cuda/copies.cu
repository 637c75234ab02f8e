// The kernels that serve transfers. They copy pieces of pages to and from one buffer, add up what ranks have
// exchanged, and set a word in host memory.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int copy_threads = 256;

__global__ void make_copies(const Copy* copies) {
  __shared__ Copy copy;  // The table is in host memory, so only one thread fetches the entry.
  await_earlier_kernels();
  if (threadIdx.x == 0) copy = copies[blockIdx.x];
  __syncthreads();
  for (std::size_t offset = threadIdx.x * sizeof(uint4); offset < copy.bytes;
       offset += blockDim.x * sizeof(uint4)) {
    at<uint4>(copy.target + offset) = at<uint4>(copy.source + offset);
  }
}

__global__ void set_word(std::uint64_t* target, std::uint64_t value) {
  await_earlier_kernels();
  if (threadIdx.x == 0) *static_cast<volatile std::uint64_t*>(target) = value;
}

__global__ void add_parts(const float* parts, int count, std::size_t stride, float* sum, std::size_t size) {
  await_earlier_kernels();
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= size) return;
  const auto two = [&](int part) {
    return parts[part * stride + index] + parts[(part + 1) * stride + index];
  };
  const auto four = [&](int part) { return two(part) + two(part + 2); };
  sum[index] = count == 2 ? two(0) : count == 4 ? four(0) : four(0) + four(4);
}

}  // namespace

void launch_set(cudaStream_t stream, std::uint64_t* target, std::uint64_t value) {
  launch(set_word, {stream, dim3(1), warp_lanes}, target, value);
}

void launch_add_parts(cudaStream_t stream, const float* parts, int count, std::size_t stride,
                      std::span<float> sum) {
  const dim3 blocks((sum.size() + copy_threads - 1) / copy_threads);
  launch(add_parts, {stream, blocks, copy_threads}, parts, count, stride, sum.data(), sum.size());
}

void launch_copies(cudaStream_t stream, std::span<const Copy> copies) {
  launch(make_copies, {stream, dim3(copies.size()), copy_threads}, copies.data());
}

}  // namespace baton::kernels::cuda
