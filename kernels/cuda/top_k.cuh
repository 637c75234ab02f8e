// A block's top-k by radix select: three histograms find the k-th score, and two more passes list the best in
// order.
#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/ops/ranking.hpp"

namespace baton::kernels::cuda {

// The top-k's threshold. Every score above `order` is among the best, and so are `ties` scores that equal it.
struct TopKThreshold {
  std::uint32_t order;
  int ties;
};

__device__ inline TopKThreshold find_threshold(const float* scores, int count, int wanted) {
  constexpr int digit_bits = 11;
  constexpr int bins = 1 << digit_bits;
  __shared__ int histogram[bins];  // The highest digit comes first.
  __shared__ TopKThreshold found;
  TopKThreshold bar{0, wanted};
  for (int end_bit = 32; end_bit > 0; end_bit -= digit_bits) {
    const int shift = max(end_bit - digit_bits, 0);
    const std::uint32_t known = end_bit == 32 ? 0 : ~0U << end_bit;
    for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) histogram[bin] = 0;
    __syncthreads();
    for_own(scores, count, [&](float score, int) {
      const std::uint32_t order = order_of(score);
      if ((order & known) == bar.order) atomicAdd(&histogram[bins - 1 - ((order & ~known) >> shift)], 1);
    });
    __syncthreads();
    const OwnItems own = own_items(bins);
    int in_own = 0;
    for (int bin = own.first; bin < own.end; ++bin) in_own += histogram[bin];
    int left = bar.ties - block_sum_before(in_own);
    for (int bin = own.first; bin < own.end && left > 0; left -= histogram[bin++]) {
      if (left <= histogram[bin]) found = {bar.order | std::uint32_t(bins - 1 - bin) << shift, left};
    }
    __syncthreads();
    bar = found;
  }
  return bar;
}

// Visits the scores of this warp's run, 32 neighbours at a time. Lanes past its end get an order of 0, which
// is below every score.
template <class Visit>
__device__ void for_run_of_warp(const float* scores, int count, Visit visit) {
  constexpr int at_once = 8;
  const int each = divide_up(count, blockDim.x) * warp_lanes;
  const int end = min(count, (warp_index() + 1) * each);
  for (int first = warp_index() * each; first < end; first += at_once * warp_lanes) {
    std::uint32_t orders[at_once];
#pragma unroll
    for (int load = 0; load < at_once; ++load) {
      const int index = first + load * warp_lanes + lane_index();
      orders[load] = index < end ? order_of(scores[index]) : 0;
    }
#pragma unroll
    for (int load = 0; load < at_once; ++load) {
      if (first + load * warp_lanes < end) visit(orders[load], first + load * warp_lanes + lane_index());
    }
  }
}

// Lists the indices of the best scores, in rising order. If scores tie, the earlier wins. If `count` is at
// most `wanted`, it reads no score.
__device__ inline void list_top_k(const float* scores, int count, int wanted, std::int32_t* indices) {
  if (count <= wanted) {
    for (int index = threadIdx.x; index < count; index += blockDim.x) indices[index] = index;
    return;
  }
  const TopKThreshold bar = find_threshold(scores, count, wanted);
  int above = 0;
  int level = 0;
  for_run_of_warp(scores, count, [&](std::uint32_t order, int) {
    above += order > bar.order ? 1 : 0;
    level += order == bar.order ? 1 : 0;
  });
  above = sum_of_earlier_warps(warp_reduce<Sum>(above));
  level = sum_of_earlier_warps(warp_reduce<Sum>(level));
  const std::uint32_t earlier_lanes = (1U << lane_index()) - 1;
  for_run_of_warp(scores, count, [&](std::uint32_t order, int index) {
    const std::uint32_t lanes_above = __ballot_sync(all_lanes, order > bar.order);
    const std::uint32_t lanes_level = __ballot_sync(all_lanes, order == bar.order);
    const int level_before = level + __popc(lanes_level & earlier_lanes);
    if (order > bar.order || (order == bar.order && level_before < bar.ties)) {
      indices[above + __popc(lanes_above & earlier_lanes) + min(level_before, bar.ties)] = index;
    }
    above += __popc(lanes_above);
    level += __popc(lanes_level);
  });
}

}  // namespace baton::kernels::cuda
