// Split-K: several blocks share one tile of a GEMM, each with one slice of the columns. The last to finish
// adds the slices up, in the order in which a single block would have.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"

namespace baton::kernels::cuda {

// The starting value of the sum. Unlike +0, adding -0 leaves the first slice's sum exactly as it is.
inline constexpr float no_slices = -0.0F;

// The grid is [tile][slice]. `sums` is the block's tile in shared memory, as GemmJob describes it. Returns
// whether this block came last, and so has all slices' sums there now. Call it after a barrier.
template <int Rows, int Tokens>
__device__ bool gather_slices(const SplitK& split, int slices, int tokens, float* sums, int stride) {
  constexpr int row_quads = Rows / 4;
  constexpr int tile_quads = Tokens * row_quads;
  static_assert(Rows * Tokens <= SplitK::tile_sums);
  auto* tile = reinterpret_cast<float4*>(split.sums) + blockIdx.x * gridDim.y * tile_quads;
  const auto own = [&](int quad) {
    return reinterpret_cast<float4*>(sums + quad / row_quads * stride) + quad % row_quads;
  };
  for (int quad = threadIdx.x; quad < tokens * row_quads; quad += blockDim.x)
    tile[blockIdx.y * tile_quads + quad] = *own(quad);
  if (!is_last_to_arrive(split.arrivals + blockIdx.x, slices)) return false;

  for (int quad = threadIdx.x; quad < tokens * row_quads; quad += blockDim.x) {
    float4 parts[SplitK::most_slices];
#pragma unroll
    for (int slice = 0; slice < SplitK::most_slices; ++slice) {
      parts[slice] = slice < slices ? read_past_l1(tile + slice * tile_quads + quad)
                                    : float4{no_slices, no_slices, no_slices, no_slices};
    }
#pragma unroll
    for (int slice = 1; slice < SplitK::most_slices; ++slice) parts[0] = parts[0] + parts[slice];
    *own(quad) = parts[0];
  }
  __syncthreads();
  return true;
}

}  // namespace baton::kernels::cuda
