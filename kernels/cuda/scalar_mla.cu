// MLA in f32 and without tensor cores. A block takes a token and some of its heads, and decodes
// each row once for them all. A warp keeps one head's query and sums in registers.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int scalar_mla_warps = 8;
// This many rows fit in a kernel's default shared memory.
constexpr int staged_rows = 16;
constexpr int lane_quads = max_mla_width / (4 * warp_lanes);

// One warp dequantizes a cached row to f32.
__device__ void decode_row(const RowFormat& format, const std::byte* stored, float* row) {
  for (int channel = 4 * lane_index(); channel < format.width; channel += 4 * warp_lanes) {
    if (channel >= format.narrow) {
      at<float4>(row + channel) = load_four(format.wide_dtype(), stored + format.offset(channel));
    } else {
      const float scale = power_of_two(at<std::uint8_t>(stored + format.scale_offset(channel)));
      at<float4>(row + channel) = four_fp8(at<std::uint32_t>(stored + channel)) * scale;
    }
  }
}

class MlaHead {
 public:
  __device__ MlaHead(const Mla& op, int head)
      : width_(op.cache.format.width),
        highest_(op.sinks != nullptr ? op.sinks[head] : -INFINITY),
        total_(op.sinks != nullptr ? 1 : 0) {
#pragma unroll
    for (int quad = 0; quad < lane_quads; ++quad) {
      const std::byte* query = element(op.queries, blockIdx.x, head * width_ + channel_of(quad));
      query_[quad] = channel_of(quad) < width_ ? load_four(op.queries.dtype, query) * op.scale : float4{};
    }
  }

  __device__ void add(const float* row) {
    float4 values[lane_quads];
    float score = 0;
#pragma unroll
    for (int quad = 0; quad < lane_quads; ++quad) {
      values[quad] = load_quad(row, quad);
      score = dot(values[quad], query_[quad], score);
    }
    score = warp_reduce<Sum>(score);
    if (score > highest_) raise_highest(score);
    const float weight = expf(score - highest_);
    total_ += weight;
#pragma unroll
    for (int quad = 0; quad < lane_quads; ++quad) sums_[quad] = add_scaled(sums_[quad], values[quad], weight);
  }

  __device__ void write(const Activations& output, int head) const {
#pragma unroll
    for (int quad = 0; quad < lane_quads; ++quad) {
      if (channel_of(quad) < width_)
        store_four(output.dtype, sums_[quad] * (1 / total_),
                   element(output, blockIdx.x, head * width_ + channel_of(quad)));
    }
  }

 private:
  __device__ static int channel_of(int quad) {
    return 4 * (quad * warp_lanes + lane_index());
  }

  __device__ float4 load_quad(const float* values, int quad) const {
    if (channel_of(quad) >= width_) return {};
    return at<float4>(values + channel_of(quad));
  }

  __device__ void raise_highest(float score) {
    const float decay = expf(highest_ - score);
    highest_ = score;
    total_ *= decay;
#pragma unroll
    for (auto& sum : sums_) sum = sum * decay;
  }

  int width_;
  float highest_;
  float total_;
  float4 query_[lane_quads];
  float4 sums_[lane_quads] = {};
};

// The grid is [token][heads].
__global__ void __launch_bounds__(scalar_mla_warps* warp_lanes, 2) scalar_mla(Mla op) {
  await_earlier_kernels();
  const int token = blockIdx.x;
  const int head = blockIdx.y * scalar_mla_warps + warp_index();
  const int width = op.cache.format.width;
  auto* staged = reinterpret_cast<float*>(dynamic_shared_memory());
  MlaHead attention(op, min(head, op.heads() - 1));
  const int rows = op.rows_of(token);
  for (int first = 0; first < rows; first += staged_rows) {
    const int count = min(staged_rows, rows - first);
    for (int row = warp_index(); row < count; row += scalar_mla_warps) {
      decode_row(op.cache.format, op.row(token, first + row), staged + row * width);
    }
    __syncthreads();
    for (int row = 0; row < count && head < op.heads(); ++row) attention.add(staged + row * width);
    __syncthreads();
  }
  if (head < op.heads()) attention.write(op.output, head);
}

}  // namespace

void launch_scalar_mla(cudaStream_t stream, const Mla& op) {
  const dim3 blocks(op.queries.rows, divide_up(op.heads(), scalar_mla_warps));
  const int shared_bytes = staged_rows * op.cache.format.width * sizeof(float);
  launch(scalar_mla, {stream, blocks, scalar_mla_warps * warp_lanes, shared_bytes}, op);
}

}  // namespace baton::kernels::cuda
