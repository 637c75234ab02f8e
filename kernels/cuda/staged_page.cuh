// One head's keys and values of one page, in shared memory, and read from there as tensor-core operands.
//
// The packed form of kernels/ops/matrix.hpp keeps a pair of columns of four neighbouring rows together. One
// load of such a quad is the `b` register of four tiles, if column n of tile i is taken to be row 4n + i. So
// a page needs neither a transpose nor ldmatrix.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {

// A pair of bf16 for each of four tiles.
struct alignas(16) Quad {
  std::uint32_t pairs[4];
};

__device__ inline Quad widen_quad(uint2 words) {
  return {widen_fp8_pair(words.x, 0), widen_fp8_pair(words.x, 1), widen_fp8_pair(words.y, 0),
          widen_fp8_pair(words.y, 1)};
}

// The lanes of one load differ in bits 7 to 9 of their offsets, which do not affect the bank. Folding those
// into bits 5 and 6 leaves no conflict, for keys and values of both types.
__device__ inline int swizzled(int offset) {
  const int bit_5 = (offset >> 7 ^ offset >> 8) & 1;
  const int bit_6 = (offset >> 7 ^ offset >> 9) & 1;
  return offset ^ bit_5 << 5 ^ bit_6 << 6;
}

// swizzled() of the sum of two offsets that share no bit, where the second is a constant. Split like this, a
// lane keeps only four addresses in registers, and the rest becomes the instruction's immediate.
__device__ inline int swizzled(int of_lane, int constant) {
  constexpr int moved_bits = 0b1100000;
  return (swizzled(of_lane) ^ (swizzled(constant) & moved_bits)) + (constant & ~moved_bits);
}

// All threads of the block call it.
template <int Bytes, int Threads>
__device__ void start_to_stage(std::byte* staged, const std::byte* source) {
  constexpr int stride = Threads * sizeof(uint4);
  static_assert(Bytes % stride == 0);
  const int own = threadIdx.x * sizeof(uint4);
#pragma unroll
  for (int first = 0; first < Bytes; first += stride)
    start_copy(staged + swizzled(own, first), source + first + own);
}

// Writes the fp8 values that this thread has staged into the same matrices in bf16.
template <int Bytes, int Threads>
__device__ void widen_own_copies(const std::byte* staged, std::byte* widened) {
  const int own = threadIdx.x * sizeof(uint4);
#pragma unroll
  for (int first = 0; first < Bytes; first += Threads * sizeof(uint4)) {
    const uint4 words = at<uint4>(staged + swizzled(own, first));
    at<Quad>(widened + swizzled(2 * own, 2 * first)) = widen_quad({words.x, words.y});
    at<Quad>(widened + swizzled(2 * own, 2 * first + 16)) = widen_quad({words.z, words.w});
  }
}

// A page's keys or values, from some channel on. That channel is a multiple of 64, whose offset leaves the
// swizzle as it is.
template <Dtype Type, int Width>
class StagedMatrix {
 public:
  static constexpr int bytes = element_bytes(Type) * page_tokens * Width;

  __device__ static StagedMatrix of_keys(const std::byte* staged, int first_channel) {
    return StagedMatrix(staged + first_channel * panel_rows * element_bytes(Type));
  }
  __device__ static StagedMatrix of_values(const std::byte* staged, int first_channel) {
    return StagedMatrix(staged + first_channel * page_tokens * element_bytes(Type));
  }

  // With g = lane / 4 and t = lane % 4: keys 4g to 4g + 3, at the channel pair `channel` + 2t.
  __device__ Quad keys(int channel) const {
    constexpr Matrix shape = Matrix::dense(nullptr, Type, page_tokens, Width);
    return load(shape.offset(lane_index() / 4 * 4, lane_index() % 4 * 2), shape.offset(0, channel));
  }

  // Channels `channel` + 4g to `channel` + 4g + 3, at the token pair 8t + `token`.
  __device__ Quad values(int channel, int token) const {
    constexpr Matrix shape = Matrix::dense(nullptr, Type, Width, page_tokens);
    return load(shape.offset(lane_index() / 4 * 4, lane_index() % 4 * 8), shape.offset(channel, token));
  }

 private:
  __device__ explicit StagedMatrix(const std::byte* shared) : shared_(shared) {}

  __device__ Quad load(int of_lane, int constant) const {
    const std::byte* quad = shared_ + swizzled(of_lane, constant);
    if constexpr (Type == Dtype::bf16) {
      return at<Quad>(quad);
    } else {
      return widen_quad(at<uint2>(quad));
    }
  }

  const std::byte* shared_;
};

}  // namespace baton::kernels::cuda
