// A GEMM in f32 without tensor cores, for weights and inputs of any type. Each output is summed from its
// first column to its last.
#include "kernels/cuda/gemm_job.cuh"
#include "kernels/cuda/weight_tiles.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int scalar_rows = scalar_tiling.rows;
constexpr int scalar_tokens = scalar_tiling.tokens;
constexpr int scalar_columns = 128;
// A thread has one token, and every eighth row.
constexpr int scalar_threads = scalar_tokens * 8;

using ScalarJob = GemmJob<scalar_rows, scalar_tokens>;

template <Dtype Type>
__device__ float4 four_tiled_weights(const Matrix& weights, int row, int column) {
  const float2 first = tiled_pair<Type>(weights, row, column);
  const float2 second = tiled_pair<Type>(weights, row, column + 2);
  return {first.x, first.y, second.x, second.y};
}

__device__ float4 four_weights(const Matrix& weights, int row, int column) {
  if (weights.dtype == Dtype::mxfp4) return four_tiled_weights<Dtype::mxfp4>(weights, row, column);
  if (weights.dtype == Dtype::scaled_fp8) return four_tiled_weights<Dtype::scaled_fp8>(weights, row, column);
  if (weights.dtype == Dtype::nvfp4) return four_tiled_weights<Dtype::nvfp4>(weights, row, column);
  if (weights.dtype == Dtype::rowwise_fp8)
    return four_tiled_weights<Dtype::rowwise_fp8>(weights, row, column);
  if (weights.dtype == Dtype::rowwise_int8)
    return four_tiled_weights<Dtype::rowwise_int8>(weights, row, column);
  if (weights.dtype == Dtype::rowwise_int4)
    return four_tiled_weights<Dtype::rowwise_int4>(weights, row, column);
  return load_four(weights.dtype, element(weights, row, column));
}

__global__ void __launch_bounds__(scalar_threads, 2) scalar_gemm(const __grid_constant__ Gemms gemms) {
  // The spare quad keeps neighbouring rows in different banks.
  __shared__ float4 weights[scalar_rows][scalar_columns / 4 + 1];
  __shared__ float4 inputs[scalar_tokens][scalar_columns / 4 + 1];
  __shared__ float4 all_sums[ScalarJob::sum_bytes / sizeof(float4)];
  await_earlier_kernels();
  const ScalarJob job(gemms);
  if (job.tokens() == 0) return;
  const int token = threadIdx.x / 8;
  const int own_row = threadIdx.x % 8;
  float sums[scalar_rows / 8] = {};
  for (int first = 0; first < job.weights().columns; first += scalar_columns) {
    const int quads = min(scalar_columns, job.weights().columns - first) / 4;
    const int column = first + 4 * lane_index();
    for (int row = warp_index(); row < scalar_rows && lane_index() < quads;
         row += scalar_threads / warp_lanes) {
      weights[row][lane_index()] =
          four_weights(job.weights(), job.panel(row / panel_rows) * panel_rows + row % panel_rows, column);
      if (row >= job.tokens()) continue;
      inputs[row][lane_index()] =
          load_four(job.input_dtype(), job.inputs() + job.input_offset(row) * sizeof(uint4) +
                                           column * element_bytes(job.input_dtype()));
    }
    __syncthreads();
    for (int quad = 0; quad < quads && token < job.tokens(); ++quad) {
#pragma unroll
      for (int row = 0; row < scalar_rows / 8; ++row)
        sums[row] = dot(weights[8 * row + own_row][quad], inputs[token][quad], sums[row]);
    }
    __syncthreads();
  }
  auto* shared = reinterpret_cast<float*>(all_sums);
#pragma unroll
  for (int row = 0; row < scalar_rows / 8; ++row)
    shared[token * ScalarJob::sum_stride + 8 * row + own_row] = sums[row];
  __syncthreads();
  job.write(shared);
}

static_assert(scalar_tokens == scalar_rows, "one loop loads both");

}  // namespace

void launch_scalar_gemms(cudaStream_t stream, const Gemms& gemms) {
  launch(scalar_gemm, {stream, ScalarJob::blocks(gemms), scalar_threads}, gemms);
}

}  // namespace baton::kernels::cuda
