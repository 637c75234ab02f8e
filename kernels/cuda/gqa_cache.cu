// The kernels that fill GQA's cache: norms, RoPE, the store, and the copy into a sliding window's ring.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

// One warp norms the head, in place.
__device__ void normalize_head(const Norm& norm, float* head) {
  float squares = 0;
  for (int channel = lane_index(); channel < norm.size; channel += warp_lanes) {
    squares = fmaf(head[channel], head[channel], squares);
  }
  const float scale = norm_scale(norm, warp_reduce<Sum>(squares));
  for (int channel = lane_index(); channel < norm.size; channel += warp_lanes) {
    head[channel] = head[channel] * scale * norm.weight[channel];
  }
  __syncwarp();
}

__device__ void apply_rope(const RopeAndStore& op, int token, const Norm& norm, float* head) {
  if (norm.weight != nullptr) normalize_head(norm, head);
  const int half = op.rope_channels / 2;
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(token) * op.rope_channels;
  const float* sines = cosines + half;
  for (int channel = lane_index(); channel < half; channel += warp_lanes) {
    const float low = head[channel];
    const float high = head[half + channel];
    head[channel] = low * cosines[channel] - high * sines[channel];
    head[half + channel] = high * cosines[channel] + low * sines[channel];
  }
  __syncwarp();
}

__device__ void store_head(const RopeAndStore& op, int token, int head, const float* key,
                           const float* value) {
  const PagedKv& cache = op.cache;
  const int slot = op.slots[token].index;
  std::byte* keys = op.block_of(token, head);
  std::byte* values = keys + cache.matrix_bytes();
  const float key_factor = 1 / cache.key_scale(head);
  const float value_factor = 1 / cache.value_scale(head);
  for (int channel = lane_index(); channel < cache.head_width; channel += warp_lanes) {
    store_one(cache.dtype, key[channel] * key_factor, keys + cache.keys_in(keys).offset(slot, channel));
    store_one(cache.dtype, value[channel] * value_factor,
              values + cache.values_in(keys).offset(channel, slot));
  }
}

constexpr int heads_per_block = 4;

// A warp takes a query head, or a KV head.
__global__ void rope_and_store(RopeAndStore op) {
  await_earlier_kernels();
  const int token = blockIdx.x;
  const int width = op.cache.head_width;
  const int head = blockIdx.y * heads_per_block + warp_index();
  const int kv_head = head - op.queries.width / width;
  if (kv_head < 0) {
    apply_rope(op, token, op.query_norm, op.queries.row(token) + head * width);
  } else if (kv_head < op.cache.heads) {
    float* key = op.keys.row(token) + kv_head * width;
    apply_rope(op, token, op.key_norm, key);
    float* value = op.values.row(token) + kv_head * width;
    if (op.value_norm.weight != nullptr) normalize_head(op.value_norm, value);
    store_head(op, token, kv_head, key, value);
  }
}

// With four loads each, they have a block of 128 channels in bf16 in flight at once.
constexpr int window_copy_threads = 256;

// A thread block makes the copies that start in its `page_tokens` rows, which for one prompt is at most one
// copy. The grid is [rows][head].
__global__ void advance_window(AdvanceWindow op) {
  await_earlier_kernels();
  const int end = min(op.tokens, (blockIdx.x + 1) * page_tokens);
  const auto words = static_cast<int>(2 * op.cache.matrix_bytes() / sizeof(uint4));
  for (int token = blockIdx.x * page_tokens; token < end; ++token) {
    if (!op.starts_copy(token)) continue;
    auto* target = reinterpret_cast<uint4*>(op.target(token, blockIdx.y));
    for_own(reinterpret_cast<const uint4*>(op.source(token, blockIdx.y)), words,
            [&](uint4 word, int index) { target[index] = word; });
  }
}

}  // namespace

void launch_rope_and_store(cudaStream_t stream, const RopeAndStore& op) {
  const int heads = op.queries.width / op.cache.head_width + op.cache.heads;
  const dim3 blocks(op.queries.rows, divide_up(heads, heads_per_block));
  launch(rope_and_store, {stream, blocks, heads_per_block * warp_lanes}, op);
}

void launch_advance_window(cudaStream_t stream, const AdvanceWindow& op) {
  const dim3 blocks(divide_up(op.tokens, page_tokens), op.cache.heads);
  launch(advance_window, {stream, blocks, window_copy_threads}, op);
}

}  // namespace baton::kernels::cuda
