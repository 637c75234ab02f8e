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

// swizzled() of the sum of a lane's offset and a constant, which share no bit. Split like this, a
// lane keeps only four addresses in registers, and the rest becomes the instruction's immediate.
__device__ inline int add_swizzled(int swizzled_of_lane, int constant) {
  constexpr int moved_bits = 0b1100000;
  return (swizzled_of_lane ^ (swizzled(constant) & moved_bits)) + (constant & ~moved_bits);
}

// All threads of the block call it.
template <int Bytes, int Threads>
__device__ void start_to_stage(std::byte* staged, const std::byte* source) {
  constexpr int stride = Threads * sizeof(uint4);
  static_assert(Bytes % stride == 0);
  const int own = threadIdx.x * sizeof(uint4);
#pragma unroll
  for (int first = 0; first < Bytes; first += stride)
    start_copy(staged + add_swizzled(swizzled(own), first), source + first + own);
}

// Writes the fp8 values that this thread has staged into the same matrices in bf16.
template <int Bytes, int Threads>
__device__ void widen_own_copies(const std::byte* staged, std::byte* widened) {
  const int own = threadIdx.x * sizeof(uint4);
#pragma unroll
  for (int first = 0; first < Bytes; first += Threads * sizeof(uint4)) {
    const uint4 words = at<uint4>(staged + add_swizzled(swizzled(own), first));
    at<Quad>(widened + add_swizzled(swizzled(2 * own), 2 * first)) = widen_quad({words.x, words.y});
    at<Quad>(widened + add_swizzled(swizzled(2 * own), 2 * first + 16)) = widen_quad({words.z, words.w});
  }
}

// Reads a lane's operands from a page's staged keys or values, from some channel on. That channel is a
// multiple of 64, whose offset leaves the swizzle as it is.
template <Dtype Type, int Width>
class PageReader {
 public:
  static constexpr int matrix_bytes = element_bytes(Type) * page_tokens * Width;

  __device__ explicit PageReader(int first_channel)
      : own_keys_(own_offset(key_offset(lane_index() / 4 * 4, first_channel + lane_index() % 4 * 2))),
        own_values_(own_offset(value_offset(first_channel + lane_index() / 4 * 4, lane_index() % 4 * 8))) {}

  // With g = lane / 4 and t = lane % 4: keys 4g to 4g + 3, at the channel pair `channel` + 2t.
  __device__ Quad keys(const std::byte* staged, int channel) const {
    return load(staged + add_swizzled(own_keys_, key_offset(0, channel)));
  }

  // Channels `channel` + 4g to `channel` + 4g + 3, at the token pair 8t + `token`.
  __device__ Quad values(const std::byte* staged, int channel, int token) const {
    return load(staged + add_swizzled(own_values_, value_offset(channel, token)));
  }

 private:
  // The compiler would swizzle the lane's offsets again for every page, which it cannot do with a shuffle's
  // result. With wider heads there are no registers to keep them in.
  __device__ static int own_offset(int offset) {
    return Width <= 128 ? __shfl_sync(all_lanes, swizzled(offset), lane_index()) : swizzled(offset);
  }

  __device__ static int key_offset(int token, int channel) {
    return Matrix::dense(nullptr, Type, page_tokens, Width).offset(token, channel);
  }
  __device__ static int value_offset(int channel, int token) {
    return Matrix::dense(nullptr, Type, Width, page_tokens).offset(channel, token);
  }

  __device__ static Quad load(const std::byte* quad) {
    if constexpr (Type == Dtype::bf16) {
      return at<Quad>(quad);
    } else {
      return widen_quad(at<uint2>(quad));
    }
  }

  int own_keys_;
  int own_values_;
};

}  // namespace baton::kernels::cuda
