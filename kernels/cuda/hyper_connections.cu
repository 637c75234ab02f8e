// Hyper-connections: the update of a token's streams, their logits, and their merge into the next block's
// input.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

// A token's logits come as partial sums, each over `part_columns` columns of every stream. The last entry of
// a part is not a logit but the sum of the squares, for the RMS.
constexpr int logit_warps = 8;
constexpr int part_columns = 16 * logit_warps;
constexpr int part_entries = 32;
constexpr int squares_entry = part_entries - 1;
constexpr int logit_octets = max_hc_streams * (max_hc_streams + 2) / 8;

struct LogitParts {
  float* entries = nullptr;  // [token][part][entry]. Null where a GEMM has made the logits.
  int count = 0;
};

// Four columns of each hyper-connection stream.
struct HcQuads {
  float4 of[max_hc_streams] = {};

  __device__ HcQuads(const float* first, int count, int width) {
#pragma unroll
    for (int hc_stream = 0; hc_stream < max_hc_streams; ++hc_stream) {
      if (hc_stream < count) of[hc_stream] = at<float4>(first + hc_stream * width);
    }
  }

  __device__ void update(float4 addition, const HcMix& mix, float* first, int count, int width) {
    const HcQuads old = *this;
#pragma unroll
    for (int to = 0; to < max_hc_streams; ++to) {
      if (to >= count) continue;
      of[to] = addition * mix.of_update[to];
#pragma unroll
      for (int from = 0; from < max_hc_streams; ++from) {
        if (from < count) of[to] = add_scaled(of[to], old.of[from], mix.of_stream[from][to]);
      }
      at<float4>(first + to * width) = of[to];
    }
  }
};

__global__ void update_hc_streams(UpdateHcStreams op) {
  await_earlier_kernels();
  if (own_column() >= op.update.width) return;
  float* first = op.hc_streams.row(blockIdx.x) + own_column();
  HcQuads(first, op.count, op.update.width)
      .update(at<float4>(op.update.row(blockIdx.x) + own_column()), op.mixes[blockIdx.x], first, op.count,
              op.update.width);
}

// The logits' weights at a warp's 16 columns of each stream. Weights and streams are each split into two
// bf16, so their products keep 16 bits. With g = lane / 4 and t = lane % 4, a lane has token g, and columns
// 4t to 4t + 3.
class LogitWeights {
 public:
  __device__ LogitWeights(const AdvanceHcStreams& op, int column) {
    const int width = op.merge.output.width;
#pragma unroll
    for (int index = 0; index < max_hc_streams * logit_octets; ++index) {
      const int hc_stream = index / logit_octets;
      const int row = index % logit_octets * 8 + lane_index() / 4;
      float4 weights{};
      if (hc_stream < op.merge.count && row < op.logit_weights.rows && column < width) {
        weights = at<float4>(element(op.logit_weights, row, hc_stream * width + column));
      }
      pairs_[hc_stream][index % logit_octets][0] = split(weights.x, weights.y);
      pairs_[hc_stream][index % logit_octets][1] = split(weights.z, weights.w);
    }
  }

  __device__ void multiply(const HcQuads& hc_streams, float (&sums)[2][4]) const {
#pragma unroll
    for (int index = 0; index < 2 * max_hc_streams; ++index) {
      const int hc_stream = index / 2;
      const int panel = index % 2;
      const SplitPair first = split(hc_streams.of[hc_stream].x, hc_streams.of[hc_stream].y);
      const SplitPair second = split(hc_streams.of[hc_stream].z, hc_streams.of[hc_stream].w);
      const auto& upper = pairs_[hc_stream][2 * panel];
      const SplitPair lower[] = {panel == 0 ? pairs_[hc_stream][1][0] : SplitPair{},
                                 panel == 0 ? pairs_[hc_stream][1][1] : SplitPair{}};
      const std::uint32_t high[] = {upper[0].high, lower[0].high, upper[1].high, lower[1].high};
      const std::uint32_t low[] = {upper[0].low, lower[0].low, upper[1].low, lower[1].low};
      mma_16x8x16(sums[panel], low, first.high, second.high);
      mma_16x8x16(sums[panel], high, first.low, second.low);
      mma_16x8x16(sums[panel], high, first.high, second.high);
    }
  }

 private:
  SplitPair pairs_[max_hc_streams][logit_octets][2];
};

// Updates the streams, and computes one part of their logits while the streams are in registers. The grid is
// [part][tokens].
__global__ void __launch_bounds__(logit_warps* warp_lanes, 2)
    update_and_project(const __grid_constant__ AdvanceHcStreams op, LogitParts parts, int block_tokens) {
  __shared__ float of_warps[2][logit_warps][8]
                           [part_entries + 4];  // Two buffers, so that one barrier an iteration is enough.
  const int width = op.merge.output.width;
  const int column = blockIdx.x * part_columns + 16 * warp_index() + lane_index() % 4 * 4;
  const LogitWeights weights(op, column);
  await_earlier_kernels();
  const int end = min(op.merge.hc_streams.rows, static_cast<int>(blockIdx.y + 1) * block_tokens);
#pragma unroll 1
  for (int first = blockIdx.y * block_tokens; first < end; first += 8) {
    const int token = first + lane_index() / 4;
    const bool exists = token < end && column < width;
    float* own = op.merge.hc_streams.row(token) + column;
    HcQuads hc_streams(own, exists ? op.merge.count : 0, width);
    if (exists && op.update.data != nullptr) {
      const HcMix mix = op.mixes[token];
      hc_streams.update(at<float4>(op.update.row(token) + column), mix, own, op.merge.count, width);
    }
    float sums[2][4] = {};
    weights.multiply(hc_streams, sums);
    float squares = 0;
#pragma unroll
    for (const float4& values : hc_streams.of) squares = dot(values, values, squares);
    squares = warp_reduce<Sum, 4>(squares);

    auto& shares = of_warps[first / 8 % 2];
#pragma unroll
    for (int index = 0; index < 2 * logit_octets; ++index) {
      shares[warp_index()][lane_index() % 4 * 2 + index % 2][index / 2 * 8 + lane_index() / 4] =
          sums[index / 4][index % 4];
    }
    if (lane_index() % 4 == 0) shares[warp_index()][lane_index() / 4][squares_entry] = squares;
    __syncthreads();
    if (first + warp_index() >= end) continue;
    float total = 0;
    if (lane_index() < 8 * logit_octets || lane_index() == squares_entry) {
      for (const auto& share : shares) total += share[warp_index()][lane_index()];
    }
    parts.entries[(static_cast<std::size_t>(first + warp_index()) * parts.count + blockIdx.x) * part_entries +
                  lane_index()] = total;
  }
}

// The logits of this thread block's token, in shared memory.
class HcLogits {
 public:
  // The whole block calls it.
  __device__ HcLogits(const MergeHcStreams& op, LogitParts parts) : op_(op) {
    __shared__ float of_warps[warp_lanes][part_entries];
    __shared__ float totals[part_entries];
    const int warps = blockDim.x / warp_lanes;
    of_warps[warp_index()][lane_index()] =
        parts.entries != nullptr ? share_of_parts(parts, warps) : share_of_row();
    __syncthreads();
    if (warp_index() == 0) {
      float total = 0;
      for (int warp = 0; warp < warps; ++warp) total += of_warps[warp][lane_index()];
      totals[lane_index()] = total;
    }
    __syncthreads();
    raw_ = totals;
    factor_ = norm_scale({nullptr, op.count * op.norm.size, op.norm.epsilon}, totals[squares_entry]);
  }

  __device__ float weight(int hc_stream) const { return sigmoid(0, hc_stream) + op_.epsilon; }

  // One warp calls it. The first 16 lanes each hold an element of the 4 by 4 matrix `of_stream`.
  __device__ void write_mix(HcMix& mix) const {
    const int from = lane_index() / max_hc_streams;
    const int to = lane_index() % max_hc_streams;
    const bool is_used = from < op_.count && to < op_.count;
    const float own = is_used ? logit(2, from * op_.count + to) : -logit_limit;
    const float power = expf(own - warp_reduce<Max, max_hc_streams>(own));
    const float share = power / warp_reduce<Sum, max_hc_streams>(power);
    float value = is_used ? share + op_.epsilon : 0;
    for (int round = 0; round < op_.sinkhorn_iterations; ++round) {
      if (round > 0) value = __fdividef(value, sum_of_four(value, 1) + op_.epsilon);
      value = __fdividef(value, sum_of_four(value, max_hc_streams) + op_.epsilon);
    }
    if (is_used) mix.of_stream[from][to] = value;
    if (is_used && from == 0) mix.of_update[to] = 2 * sigmoid(1, to);
  }

 private:
  __device__ static float share_of_parts(LogitParts parts, int warps) {
    const float* entries = parts.entries + static_cast<std::size_t>(blockIdx.x) * parts.count * part_entries;
    float share = 0;
#pragma unroll 4
    for (int part = warp_index(); part < parts.count; part += warps)
      share += entries[part * part_entries + lane_index()];
    return share;
  }

  __device__ float share_of_row() const {
    float squares = 0;
    for (int column = 4 * threadIdx.x; column < op_.hc_streams.width; column += 4 * blockDim.x) {
      const float4 values = at<float4>(op_.hc_streams.row(blockIdx.x) + column);
      squares = dot(values, values, squares);
    }
    squares = warp_reduce<Sum>(squares);
    if (lane_index() == squares_entry) return squares;
    return warp_index() == 0 && lane_index() < op_.logits.width ? op_.logits.row(blockIdx.x)[lane_index()]
                                                                : 0;
  }

  // Sums a row or a column of that matrix. The Sinkhorn iterations are a long dependent chain, so this uses
  // three shuffles that do not wait for each other.
  __device__ static float sum_of_four(float value, int step) {
    const auto other = [&](int distance) { return __shfl_xor_sync(all_lanes, value, distance * step); };
    const float next = other(1);
    const float opposite = other(2);
    return value + next + (opposite + other(3));
  }

  __device__ float logit(int part, int index) const {
    const int place = part * op_.count + index;
    return raw_[place] * factor_ * op_.scales[part] + op_.bias[place];
  }

  __device__ float sigmoid(int part, int index) const {
    return __fdividef(1, 1 + fast_exp2(-log2_e * logit(part, index)));
  }

  const MergeHcStreams& op_;
  const float* raw_;
  float factor_;
};

// The grid is [token][2]. The second block makes the mix, which takes as long as all the rest.
__global__ void __launch_bounds__(most_block_threads, 1)
    merge_hc_streams(const __grid_constant__ MergeHcStreams op, LogitParts parts) {
  await_earlier_kernels();
  const HcLogits logits(op, parts);
  if (blockIdx.y == 1) {
    if (warp_index() == 0) logits.write_mix(op.mixes[blockIdx.x]);
    return;
  }
  float weights[max_hc_streams];
#pragma unroll
  for (int hc_stream = 0; hc_stream < max_hc_streams; ++hc_stream)
    weights[hc_stream] = hc_stream < op.count ? logits.weight(hc_stream) : 0;
  const auto sums_at = [&](int column) {
    const HcQuads hc_streams(op.hc_streams.row(blockIdx.x) + column, op.count, op.output.width);
    float4 sums{};
#pragma unroll
    for (int hc_stream = 0; hc_stream < max_hc_streams; ++hc_stream)
      sums = add_scaled(sums, hc_streams.of[hc_stream], weights[hc_stream]);
    return sums;
  };
  if (op.norm.weight != nullptr) return normalize_row(op.norm, op.output, sums_at);
  for (int column = 4 * threadIdx.x; column < op.output.width; column += 4 * blockDim.x)
    store_four(op.output.dtype, sums_at(column), element(op.output, blockIdx.x, column));
}

void launch_merge(cudaStream_t stream, const MergeHcStreams& op, LogitParts parts) {
  launch(merge_hc_streams,
         {stream, dim3(op.hc_streams.rows, op.mixes != nullptr ? 2 : 1), norm_threads(op.output.width)}, op,
         parts);
}

AdvanceHcStreams token_range(AdvanceHcStreams op, int first, int count) {
  if (op.update.data != nullptr) {
    op.update = op.update.range(first, count);
    op.mixes += first;
  }
  op.merge.hc_streams = op.merge.hc_streams.range(first, count);
  op.merge.output = op.merge.output.range(first, count);
  if (op.merge.mixes != nullptr) op.merge.mixes += first;
  return op;
}

}  // namespace

void launch_merge_hc_streams(cudaStream_t stream, const MergeHcStreams& op) {
  launch_merge(stream, op, {});
}

void launch_update_hc_streams(cudaStream_t stream, const UpdateHcStreams& op) {
  launch(update_hc_streams, by_columns(stream, op.hc_streams.rows, op.update.width), op);
}

void launch_advance_hc_streams(cudaStream_t stream, const AdvanceHcStreams& op, Scratch scratch) {
  const LogitParts parts{reinterpret_cast<float*>(scratch.data()),
                         divide_up(op.merge.output.width, part_columns)};
  const auto at_once = static_cast<int>(scratch.size() / (sizeof(float) * part_entries * parts.count));
  for (int first = 0; first < op.merge.hc_streams.rows; first += at_once) {
    const int tokens = std::min(at_once, op.merge.hc_streams.rows - first);
    const AdvanceHcStreams turn = token_range(op, first, tokens);
    // A block's weights are as many bytes as 24 tokens, so each block takes more tokens once there are enough
    // blocks.
    const int block_tokens = 8 * std::clamp(tokens * parts.count / (8 * 256), 1, 16);
    launch(update_and_project,
           {stream, dim3(parts.count, divide_up(tokens, block_tokens)), logit_warps * warp_lanes}, turn,
           parts, block_tokens);
    launch_merge(stream, turn.merge, parts);
  }
}

}  // namespace baton::kernels::cuda
