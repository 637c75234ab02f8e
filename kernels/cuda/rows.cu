// The kernels that work on one token's row: lookups, norms, RoPE, the store into the cache and the check for
// overflows.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

__global__ void embed(Embed op) {
  await_earlier_kernels();
  if (own_column() >= op.table.columns) return;
  at<float4>(op.output.row(blockIdx.x) + own_column()) =
      load_four(op.table.dtype, element(op.table, op.tokens[blockIdx.x], own_column()));
}

// A block takes a token. An angle can be a million radians, so it is reduced modulo 2 pi in f64.
__global__ void rope_table(RopeTable op) {
  await_earlier_kernels();
  const int token = blockIdx.x;
  for (int pair = threadIdx.x; pair < op.pairs; pair += blockDim.x) {
    const double turns = op.angle(token, pair) * (0.5 * M_1_PI);
    float sine = 0;
    float cosine = 0;
    if (op.has_angles(token)) sincospif(static_cast<float>(2 * (turns - rint(turns))), &sine, &cosine);
    op.cosines(token)[pair] = cosine * op.magnitude;
    op.cosines(token)[op.pairs + pair] = sine * op.magnitude;
  }
}

__global__ void copy_rows(CopyRows op) {
  await_earlier_kernels();
  if (own_column() >= op.input.width) return;
  const float* source = op.input.row(op.indices != nullptr ? op.indices[blockIdx.x] : blockIdx.x);
  at<uint4>(op.output.row(blockIdx.x) + op.first_column + own_column()) = at<uint4>(source + own_column());
}

// A block takes a token. Each thread norms the columns that it has added.
__global__ void __launch_bounds__(most_block_threads, 1) add_norm(AddNorm op) {
  await_earlier_kernels();
  float* residual = op.residual.row(blockIdx.x);
  if (op.update != nullptr) {
    const float* updates = op.update + (residual - op.residual.data);
    const int stride = 4 * blockDim.x;
    for (int first = 4 * threadIdx.x; first < op.residual.width; first += kept_quads * stride) {
      float4 sums[kept_quads];
#pragma unroll
      for (int quad = 0; quad < kept_quads; ++quad) {
        const int column = min(first + quad * stride, op.residual.width - 4);
        const float4 update = at<float4>(updates + column);
        sums[quad] = at<float4>(residual + column) +
                     (op.bias != nullptr ? update + at<float4>(op.bias + column) : update);
      }
#pragma unroll
      for (int quad = 0; quad < kept_quads; ++quad) {
        if (first + quad * stride < op.residual.width)
          at<float4>(residual + first + quad * stride) = sums[quad];
      }
    }
  }
  normalize_row(op.norm, op.output, [&](int column) { return at<float4>(residual + column); });
}

// Threads that find an overflow all write the same 1.
__global__ void mark_overflows(MarkOverflows op) {
  await_earlier_kernels();
  bool found = false;
#pragma unroll
  for (const Activations& table : op.tables) {
#pragma unroll 4
    for (int column = own_column(); column < op.columns_of(table); column += 4 * gridDim.y * blockDim.x) {
      const float4 values = load_four(table.dtype, element(table, blockIdx.x, column));
      const int left = op.columns - column;
      found |= any_overflowed(
          {values.x, left > 1 ? values.y : 0, left > 2 ? values.z : 0, left > 3 ? values.w : 0});
    }
  }
  if (found) op.mark(blockIdx.x);
}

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
    store_head(op.cache, op.slots[token], kv_head, key, op.values.row(token) + kv_head * width);
  }
}

}  // namespace

void launch_embed(cudaStream_t stream, const Embed& op) {
  launch(embed, by_columns(stream, op.output.rows, op.table.columns), op);
}

void launch_rope_table(cudaStream_t stream, const RopeTable& op) {
  launch(rope_table, {stream, dim3(op.tokens), threads_for(op.pairs)}, op);
}

void launch_copy_rows(cudaStream_t stream, const CopyRows& op) {
  launch(copy_rows, by_columns(stream, op.output.rows, op.input.width), op);
}

void launch_add_norm(cudaStream_t stream, const AddNorm& op) {
  launch(add_norm, {stream, dim3(op.residual.rows), norm_threads(op.residual.width)}, op);
}

void launch_mark_overflows(cudaStream_t stream, const MarkOverflows& op) {
  const Activations& first = op.tables.front();
  launch(mark_overflows, by_columns(stream, first.rows, std::max(op.columns_of(first) / 4, 1)), op);
}

void launch_rope_and_store(cudaStream_t stream, const RopeAndStore& op) {
  const int heads = op.queries.width / op.cache.head_width + op.cache.heads;
  const dim3 blocks(op.queries.rows, divide_up(heads, heads_per_block));
  launch(rope_and_store, {stream, blocks, heads_per_block * warp_lanes}, op);
}

}  // namespace baton::kernels::cuda
