// RMS norms.
#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/ops.hpp"

namespace baton::kernels::cuda {

__device__ inline float norm_scale(const Norm& norm, float squares) {
  return 1 / sqrtf(squares / static_cast<float>(norm.size) + norm.epsilon);
}

// By one warp, in place.
__device__ inline void normalize_head(const Norm& norm, float* head) {
  float squares = 0;
  for (int channel = lane_index(); channel < norm.size; channel += warp_lanes) {
    squares += head[channel] * head[channel];
  }
  const float scale = norm_scale(norm, warp_reduce<Sum>(squares));
  for (int channel = lane_index(); channel < norm.size; channel += warp_lanes) {
    head[channel] = head[channel] * scale * (norm.weight != nullptr ? norm.weight[channel] : 1);
  }
  __syncwarp();
}

}  // namespace baton::kernels::cuda
