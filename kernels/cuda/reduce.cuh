// Reductions: sums and maxima over a warp or a block. Their order is fixed, so ranks with the same input get
// the same bits.
#pragma once

#include <algorithm>

#include "kernels/cuda/intrinsics.cuh"
#include "kernels/ops/matrix.hpp"

namespace baton::kernels::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr int most_block_threads = 1024;
inline constexpr unsigned all_lanes = 0xffffffff;

// A thread for each item, rounded up to whole warps and capped at the largest block.
inline int threads_for(int items) {
  return std::clamp(divide_up(items, warp_lanes) * warp_lanes, warp_lanes, most_block_threads);
}

// A thread for every four columns of a row. The grid is [row][columns].
inline LaunchShape by_columns(cudaStream_t stream, int rows, int columns) {
  const int threads = std::min(256, threads_for(columns / 4));
  return {stream, dim3(rows, divide_up(columns, 4 * threads)), threads};
}

__device__ inline int own_column() {
  return static_cast<int>(4 * (blockIdx.y * blockDim.x + threadIdx.x));
}

__device__ inline int lane_index() {
  return static_cast<int>(threadIdx.x % warp_lanes);
}

__device__ inline int warp_index() {
  return static_cast<int>(threadIdx.x / warp_lanes);
}

struct Sum {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return left + right;
  }
};

struct Max {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return left > right ? left : right;
  }
};

// fmaxf takes one instruction, and ignores a NaN.
struct FloatMax {
  __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

// Reduces each run of `Lanes` lanes, and all lanes of the run get the result. The whole warp must call it.
template <class Combine, int Lanes = warp_lanes, class T>
__device__ T warp_reduce(T value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = Combine()(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

// Reduces over the block. The values must not be negative. Every thread must call it, and gets the result.
template <class Combine, class T>
__device__ T block_reduce(T value) {
  __shared__ T of_warps[warp_lanes];
  value = warp_reduce<Combine>(value);
  __syncthreads();  // Some warp may still be reading the last call's results.
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  const int warps = static_cast<int>(blockDim.x) / warp_lanes;
  return warp_reduce<Combine>(lane_index() < warps ? of_warps[lane_index()] : T{0});
}

// The sum of `value` over the warps before this one. All lanes of a warp pass the same value. Every thread
// must call it.
__device__ inline int sum_of_earlier_warps(int value) {
  __shared__ int of_warps[warp_lanes];
  __syncthreads();  // Some warp may still be reading the last call's results.
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  return warp_reduce<Sum>(lane_index() < warp_index() ? of_warps[lane_index()] : 0);
}

// The sum over the threads before this one. Every thread must call it.
__device__ inline int block_sum_before(int value) {
  int before = 0;
#pragma unroll
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    const int other = __shfl_xor_sync(all_lanes, value, distance);
    if ((lane_index() & distance) != 0) before += other;
    value += other;
  }
  return before + sum_of_earlier_warps(value);
}

// Visits this thread's share of the first `end` values, which lie a block's width apart. One block reads a
// whole row, so it needs many loads in flight.
template <class T, class Visit>
__device__ void for_own(const T* values, int end, Visit visit) {
  constexpr int at_once = 64 / sizeof(T);
  for (int first = threadIdx.x; first < end; first += at_once * blockDim.x) {
    T loaded[at_once];
#pragma unroll
    for (int load = 0; load < at_once; ++load) {
      const int index = first + load * blockDim.x;
      loaded[load] = index < end ? values[index] : T{};
    }
#pragma unroll
    for (int load = 0; load < at_once; ++load) {
      const int index = first + load * blockDim.x;
      if (index < end) visit(loaded[load], index);
    }
  }
}

// This thread's run of neighbouring items, where a block shares them out in order.
struct OwnItems {
  int first;
  int end;
};

__device__ inline OwnItems own_items(int items) {
  const int each = divide_up(items, static_cast<int>(blockDim.x));
  const int first = static_cast<int>(threadIdx.x) * each;
  return {first, min(first + each, items)};
}

}  // namespace baton::kernels::cuda
