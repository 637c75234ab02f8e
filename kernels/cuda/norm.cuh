// RMS norms.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {

__device__ inline float norm_scale(const Norm& norm, float squares) {
  return 1 / sqrtf(squares / static_cast<float>(norm.size) + norm.epsilon);
}

// A thread keeps this many quads (four values) of a row in registers. It computes any further quads twice.
inline constexpr int kept_quads = 2;

inline int norm_threads(int width) {
  return threads_for(divide_up(width, 4 * kept_quads));
}

// Writes the norm of a row to this thread block's row of the output. `quad_at(column)` gives the row's four
// values from that column on.
template <class QuadAt>
__device__ void normalize_row(const Norm& norm, const Activations& output, QuadAt quad_at) {
  const auto column_of = [](int quad) { return static_cast<int>(4 * (quad * blockDim.x + threadIdx.x)); };
  float4 kept[kept_quads] = {};
  float4 weights[kept_quads] = {};
#pragma unroll
  for (int quad = 0; quad < kept_quads; ++quad) {
    if (column_of(quad) >= output.width) continue;
    weights[quad] = at<float4>(norm.weight + column_of(quad));
    kept[quad] = quad_at(column_of(quad));
  }
  float squares = 0;
#pragma unroll
  for (const float4& values : kept) squares = dot(values, values, squares);
  for (int quad = kept_quads; column_of(quad) < output.width; ++quad) {
    const float4 values = quad_at(column_of(quad));
    squares = dot(values, values, squares);
  }
  const float scale = norm_scale(norm, block_reduce<Sum>(squares));
  const auto store = [&](int column, float4 values, float4 weight) {
    store_four(output.dtype, values * scale * weight, element(output, blockIdx.x, column));
  };
#pragma unroll
  for (int quad = 0; quad < kept_quads; ++quad) {
    if (column_of(quad) < output.width) store(column_of(quad), kept[quad], weights[quad]);
  }
  for (int quad = kept_quads; column_of(quad) < output.width; ++quad) {
    store(column_of(quad), quad_at(column_of(quad)), at<float4>(norm.weight + column_of(quad)));
  }
}

}  // namespace baton::kernels::cuda
