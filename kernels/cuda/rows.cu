// The kernels that work on one token's row: lookups, norms, rotation and the store into the cache.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

// A block takes a row, and a thread four columns at a time.
LaunchShape by_rows(cudaStream_t stream, int rows, int width) {
  return {stream, dim3(rows), threads_for(width / 4)};
}

__global__ void embed(Embed op) {
  const int token = op.tokens[blockIdx.x];
  for (int column = 4 * threadIdx.x; column < op.table.columns; column += 4 * blockDim.x) {
    at<float4>(op.output.row(blockIdx.x) + column) =
        load_four(op.table.dtype, element(op.table, token, column));
  }
}

__global__ void copy_rows(CopyRows op) {
  const float* source = op.input.row(op.indices != nullptr ? op.indices[blockIdx.x] : blockIdx.x);
  float* target = op.output.row(blockIdx.x) + op.first_column;
  for (int column = 4 * threadIdx.x; column < op.input.width; column += 4 * blockDim.x) {
    at<uint4>(target + column) = at<uint4>(source + column);
  }
}

__global__ void add_norm(AddNorm op) {
  const int token = blockIdx.x;
  float* residual = op.residual.row(token);
  float squares = 0;
  for (int column = 4 * threadIdx.x; column < op.residual.width; column += 4 * blockDim.x) {
    float4 values = at<float4>(residual + column);
    if (op.update != nullptr) {
      float4 update = at<float4>(op.update + (residual - op.residual.data) + column);
      if (op.bias != nullptr) update = update + at<float4>(op.bias + column);
      values = values + update;
      at<float4>(residual + column) = values;
    }
    squares += dot(values, values);
  }
  const float scale = norm_scale(op.norm, block_reduce<Sum>(squares));
  for (int column = 4 * threadIdx.x; column < op.residual.width; column += 4 * blockDim.x) {
    const float4 normed = at<float4>(residual + column) * scale * at<float4>(op.norm.weight + column);
    store_four(op.output.dtype, normed, element(op.output, token, column));
  }
}

__device__ void rotate_head(const RotateAndStore& op, int token, const Norm& norm, float* head) {
  if (norm.weight != nullptr) normalize_head(norm, head);
  const int half = op.head_dim / 2;
  const float* cosines = op.rotations + static_cast<std::ptrdiff_t>(token) * op.head_dim;
  const float* sines = cosines + half;
  for (int channel = lane_index(); channel < half; channel += warp_lanes) {
    const float low = head[channel];
    const float high = head[half + channel];
    head[channel] = low * cosines[channel] - high * sines[channel];
    head[half + channel] = high * cosines[channel] + low * sines[channel];
  }
  __syncwarp();
}

__device__ void store_head(const PagedKv& cache, KvSlot slot, int head, const float* key,
                           const float* value) {
  std::byte* keys = cache.block(slot.page, head);
  std::byte* values = keys + cache.matrix_bytes();
  const float key_factor = 1 / cache.key_scale(head);
  const float value_factor = 1 / cache.value_scale(head);
  for (int channel = lane_index(); channel < cache.head_width; channel += warp_lanes) {
    store_one(cache.dtype, key[channel] * key_factor,
              keys + cache.keys(slot.page, head).offset(slot.index, channel));
    store_one(cache.dtype, value[channel] * value_factor,
              values + cache.values(slot.page, head).offset(channel, slot.index));
  }
}

constexpr int heads_per_block = 4;

// A warp takes a query head, or a KV head.
__global__ void rotate_and_store(RotateAndStore op) {
  const int token = blockIdx.x;
  const int width = op.cache.head_width;
  const int head = blockIdx.y * heads_per_block + warp_index();
  const int kv_head = head - op.queries.width / width;
  if (kv_head < 0) {
    rotate_head(op, token, op.query_norm, op.queries.row(token) + head * width);
  } else if (kv_head < op.cache.heads) {
    float* key = op.keys.row(token) + kv_head * width;
    rotate_head(op, token, op.key_norm, key);
    store_head(op.cache, op.slots[token], kv_head, key, op.values.row(token) + kv_head * width);
  }
}

}  // namespace

void launch_embed(cudaStream_t stream, const Embed& op) {
  launch(embed, by_rows(stream, op.output.rows, op.table.columns), op);
}

void launch_copy_rows(cudaStream_t stream, const CopyRows& op) {
  launch(copy_rows, by_rows(stream, op.output.rows, op.input.width), op);
}

void launch_add_norm(cudaStream_t stream, const AddNorm& op) {
  launch(add_norm, by_rows(stream, op.residual.rows, op.residual.width), op);
}

void launch_rotate_and_store(cudaStream_t stream, const RotateAndStore& op) {
  const int heads = op.queries.width / op.cache.head_width + op.cache.heads;
  const dim3 blocks(op.queries.rows, divide_up(heads, heads_per_block));
  launch(rotate_and_store, {stream, blocks, heads_per_block * warp_lanes}, op);
}

}  // namespace baton::kernels::cuda
