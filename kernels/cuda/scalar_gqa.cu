// GQA without tensor cores, for f32 KV and for the head sizes that gqa.cu lacks. It is slow: each
// query head of each token has a warp, which reads the pages by itself.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

static_assert(page_tokens == warp_lanes, "a lane scores one key of a page");

__device__ float entry(const Matrix& matrix, int row, int column) {
  return load_one(matrix.dtype, matrix.data + matrix.offset(row, column));
}

__device__ float score(const Matrix& keys, int key, const float* query) {
  float sum = 0;
  for (int channel = 0; channel < keys.columns; ++channel) sum += query[channel] * entry(keys, key, channel);
  return sum;
}

__device__ float weighted_sum(const Matrix& values, int channel, const float* weights, int first, int end) {
  float sum = 0;
  for (int key = first; key < end; ++key) sum += weights[key] * entry(values, channel, key);
  return sum;
}

// The grid is [block][query head][token].
__global__ void scalar_gqa(Gqa op) {
  await_earlier_kernels();
  const QueryBlock block = op.blocks[blockIdx.x];
  const int token = blockIdx.z;
  if (token >= block.tokens) return;
  const int width = op.cache.head_width;
  const int kv_head = (blockIdx.y + op.group_offset) / op.group_size;
  const float* query = op.queries.row(block.first_row + token) + blockIdx.y * width;
  float* weights = reinterpret_cast<float*>(dynamic_shared_memory());
  float* sums = weights + page_tokens;
  for (int channel = lane_index(); channel < width; channel += warp_lanes) sums[channel] = 0;

  const float scale = op.scale * op.cache.key_scale(kv_head);
  float highest = op.sinks != nullptr ? op.sinks[blockIdx.y] : -INFINITY;
  float total = op.sinks != nullptr ? 1 : 0;
  const int position = block.first_position + token;
  const int first_visible = op.cache.window.first_visible(position);
  for (int page = first_visible / page_tokens; page <= position / page_tokens; ++page) {
    const std::byte* kv = op.block_of(block, page, kv_head);
    const int first = max(0, first_visible - page * page_tokens);
    const int end = min(page_tokens, position + 1 - page * page_tokens);
    const bool is_visible = lane_index() >= first && lane_index() < end;
    const float own = is_visible ? scale * score(op.cache.keys_in(kv), lane_index(), query) : -INFINITY;
    const float next_highest = fmaxf(highest, warp_reduce<Max>(own));
    const float decay = expf(highest - next_highest);
    highest = next_highest;
    weights[lane_index()] = expf(own - highest);
    total = total * decay + warp_reduce<Sum>(weights[lane_index()]);
    __syncwarp();
    for (int channel = lane_index(); channel < width; channel += warp_lanes) {
      sums[channel] =
          sums[channel] * decay + weighted_sum(op.cache.values_in(kv), channel, weights, first, end);
    }
    __syncwarp();
  }
  for (int channel = lane_index(); channel < width; channel += warp_lanes) {
    std::byte* output = element(op.output, block.first_row + token, blockIdx.y * width + channel);
    store_one(op.output.dtype, sums[channel] / total * op.cache.value_scale(kv_head), output);
  }
}

}  // namespace

void launch_scalar_gqa(cudaStream_t stream, const Gqa& op) {
  const int tokens = op.block_count == op.single_blocks ? 1 : query_block_tokens;
  const dim3 blocks(op.block_count, op.queries.width / op.cache.head_width, tokens);
  const int shared_bytes = sizeof(float) * (page_tokens + op.cache.head_width);
  launch(scalar_gqa, {stream, blocks, warp_lanes, shared_bytes}, op);
}

}  // namespace baton::kernels::cuda
