// Hyper-connections. A block takes a token, and a thread four columns at a time.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

class StrandLogits {
 public:
  __device__ StrandLogits(const MergeStrands& op, float factor) : op_(op), factor_(factor) {}

  __device__ float weight(int strand) const { return sigmoid(0, strand) + op_.epsilon; }

  // By one warp, whose first 16 lanes are the square.
  __device__ void write_mix(StrandMix& mix) const {
    const int from = lane_index() / max_strands;
    const int to = lane_index() % max_strands;
    const bool is_used = from < op_.count && to < op_.count;
    const float own = is_used ? logit(2, from * op_.count + to) : -logit_limit;
    const float power = expf(own - warp_reduce<Max, max_strands>(own));
    const float share = power / warp_reduce<Sum, max_strands>(power);
    float value = is_used ? share + op_.epsilon : 0;
    for (int round = 0; round < op_.rounds; ++round) {
      if (round > 0) value /= warp_reduce<Sum, max_strands>(value) + op_.epsilon;
      value /= column_sum(value) + op_.epsilon;
    }
    if (is_used) mix.of_strand[from][to] = value;
    if (is_used && from == 0) mix.of_update[to] = 2 * sigmoid(1, to);
  }

 private:
  __device__ static float column_sum(float value) {
    value += __shfl_xor_sync(all_lanes, value, max_strands);
    return value + __shfl_xor_sync(all_lanes, value, 2 * max_strands);
  }

  __device__ float logit(int part, int index) const {
    const int place = part * op_.count + index;
    return op_.logits.row(blockIdx.x)[place] * factor_ * op_.scales[part] + op_.bias[place];
  }

  __device__ float sigmoid(int part, int index) const { return 1 / (1 + expf(-logit(part, index))); }

  MergeStrands op_;
  float factor_;
};

__device__ float block_squares(const float* values, int width) {
  float squares = 0;
  for (int column = 4 * threadIdx.x; column < width; column += 4 * blockDim.x) {
    squares += dot(at<float4>(values + column), at<float4>(values + column));
  }
  return block_reduce<Sum>(squares);
}

// The output is f32.
__global__ void merge_strands(MergeStrands op) {
  const float* strands = op.strands.row(blockIdx.x);
  const Norm of_all{nullptr, op.count * op.norm.size, op.norm.epsilon};
  const StrandLogits logits(op, norm_scale(of_all, block_squares(strands, op.strands.width)));
  if (op.mixes != nullptr && warp_index() == 0) logits.write_mix(op.mixes[blockIdx.x]);

  float* output = op.output.row(blockIdx.x);
  for (int column = 4 * threadIdx.x; column < op.output.width; column += 4 * blockDim.x) {
    float4 sums{};
    for (int strand = 0; strand < op.count; ++strand) {
      sums = sums + at<float4>(strands + strand * op.output.width + column) * logits.weight(strand);
    }
    at<float4>(output + column) = sums;
  }
  const float scale = norm_scale(op.norm, block_squares(output, op.output.width));
  for (int column = 4 * threadIdx.x; column < op.output.width; column += 4 * blockDim.x) {
    at<float4>(output + column) = at<float4>(output + column) * scale * at<float4>(op.norm.weight + column);
  }
}

__global__ void update_strands(UpdateStrands op) {
  const StrandMix& mix = op.mixes[blockIdx.x];
  for (int column = 4 * threadIdx.x; column < op.update.width; column += 4 * blockDim.x) {
    float* strands = op.strands.row(blockIdx.x) + column;
    float4 old[max_strands] = {};
#pragma unroll
    for (int from = 0; from < max_strands; ++from) {
      if (from < op.count) old[from] = at<float4>(strands + from * op.update.width);
    }
    for (int to = 0; to < op.count; ++to) {
      float4 sums = at<float4>(op.update.row(blockIdx.x) + column) * mix.of_update[to];
#pragma unroll
      for (int from = 0; from < max_strands; ++from) {
        if (from < op.count) sums = sums + old[from] * mix.of_strand[from][to];
      }
      at<float4>(strands + to * op.update.width) = sums;
    }
  }
}

}  // namespace

void launch_merge_strands(cudaStream_t stream, const MergeStrands& op) {
  launch(merge_strands, {stream, dim3(op.strands.rows), threads_for(op.output.width / 8)}, op);
}

void launch_update_strands(cudaStream_t stream, const UpdateStrands& op) {
  launch(update_strands, {stream, dim3(op.strands.rows), threads_for(op.update.width / 8)}, op);
}

}  // namespace baton::kernels::cuda
