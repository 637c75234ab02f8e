// The kernels that fill the MLA cache and the indexer's cache: norms, RoPE and the stores.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int rope_warps = 4;
constexpr int head_quads = max_mla_width / (4 * warp_lanes);

__device__ void rotate_pair(const RopeHeads& op, int pair, float& first, float& second) {
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(blockIdx.x) * op.rope_channels;
  const float cosine = cosines[pair];
  const float sine = (op.inverse ? -1.0F : 1.0F) * cosines[op.rope_channels / 2 + pair];
  const float old = first;
  first = old * cosine - second * sine;
  second = second * cosine + old * sine;
}

// Applies RoPE to the neighbours at this channel, if the channel is a RoPE channel.
__device__ void rotate_neighbours(const RopeHeads& op, int channel, float& first, float& second) {
  const int pair = (channel - op.first_rope_channel) / 2;
  if (channel >= op.first_rope_channel && pair < op.rope_channels / 2) rotate_pair(op, pair, first, second);
}

// RoPE for pairs that do not lie within one lane's quad. One warp calls it.
__device__ void rotate_in_memory(const RopeHeads& op, int first_column) {
  for (int pair = lane_index(); pair < op.rope_channels / 2; pair += warp_lanes) {
    std::byte* low = element(op.heads, blockIdx.x, first_column + op.channel_of(pair));
    std::byte* high = low + op.pair_gap() * element_bytes(op.heads.dtype);
    float first = load_one(op.heads.dtype, low);
    float second = load_one(op.heads.dtype, high);
    rotate_pair(op, pair, first, second);
    store_one(op.heads.dtype, first, low);
    store_one(op.heads.dtype, second, high);
  }
}

// The first channel of one of the lane's quads of a head.
__device__ int channel_of_quad(int quad) {
  return 4 * (quad * warp_lanes + lane_index());
}

// The values, with `otherwise` in the channels past the norm's size.
__device__ float4 within(const Norm& norm, int quad, float4 values, float otherwise) {
  const int left = norm.size - channel_of_quad(quad);
  return {left > 0 ? values.x : otherwise, left > 1 ? values.y : otherwise, left > 2 ? values.z : otherwise,
          left > 3 ? values.w : otherwise};
}

__device__ void subtract_mean(const Norm& norm, float4 (&quads)[head_quads]) {
  constexpr float4 ones{1, 1, 1, 1};
  float sum = 0;
#pragma unroll
  for (int quad = 0; quad < head_quads; ++quad) sum = dot(within(norm, quad, quads[quad], 0), ones, sum);
  const float mean = warp_reduce<Sum>(sum) / static_cast<float>(norm.size);
#pragma unroll
  for (int quad = 0; quad < head_quads; ++quad)
    quads[quad] = quads[quad] + within(norm, quad, ones * -mean, 0);
}

__device__ void normalize_quads(const RopeHeads& op, float4 (&quads)[head_quads]) {
  if (op.layer_norm_bias != nullptr) subtract_mean(op.norm, quads);
  float squares = 0;
#pragma unroll
  for (int quad = 0; quad < head_quads; ++quad) {
    const float4 values = within(op.norm, quad, quads[quad], 0);
    squares = dot(values, values, squares);
  }
  const float scale = norm_scale(op.norm, warp_reduce<Sum>(squares));
#pragma unroll
  for (int quad = 0; quad < head_quads; ++quad) {
    const int channel = channel_of_quad(quad);
    if (channel >= op.norm.size) continue;
    const float4 weights =
        op.norm.weight != nullptr ? at<float4>(op.norm.weight + channel) : float4{1, 1, 1, 1};
    quads[quad] = quads[quad] * within(op.norm, quad, weights * scale, 1);
    if (op.layer_norm_bias != nullptr)
      quads[quad] = quads[quad] + within(op.norm, quad, at<float4>(op.layer_norm_bias + channel), 0);
  }
}

// A warp keeps a head in registers. The grid is [token][heads].
__global__ void rope_heads(RopeHeads op) {
  await_earlier_kernels();
  const int first_column = (blockIdx.y * rope_warps + warp_index()) * op.head_width;
  if (first_column >= op.heads.width) return;
  const bool has_pairs_in_quads = !op.by_halves && op.first_rope_channel % 2 == 0;
  const auto changes = [&](int channel) {
    return channel < op.norm.size || (has_pairs_in_quads && channel + 4 > op.first_rope_channel &&
                                      channel < op.first_rope_channel + op.rope_channels);
  };
  float4 quads[head_quads] = {};
#pragma unroll
  for (int quad = 0; quad < head_quads; ++quad) {
    const int channel = channel_of_quad(quad);
    if (changes(channel))
      quads[quad] = load_four(op.heads.dtype, element(op.heads, blockIdx.x, first_column + channel));
  }
  if (op.norm.size > 0) normalize_quads(op, quads);
#pragma unroll
  for (int quad = 0; quad < head_quads; ++quad) {
    const int channel = channel_of_quad(quad);
    if (!changes(channel)) continue;
    if (has_pairs_in_quads) {
      rotate_neighbours(op, channel, quads[quad].x, quads[quad].y);
      rotate_neighbours(op, channel + 2, quads[quad].z, quads[quad].w);
    }
    store_four(op.heads.dtype, quads[quad], element(op.heads, blockIdx.x, first_column + channel));
  }
  if (has_pairs_in_quads) return;
  __syncwarp();
  rotate_in_memory(op, first_column);
}

// One warp calls it.
__device__ std::uint8_t scale_for(const float* values, int count) {
  float largest = 0;
  for (int index = lane_index(); index < count; index += warp_lanes)
    largest = fmaxf(largest, fabsf(values[index]));
  return fp8_scale_for(warp_reduce<Max>(largest));
}

// A block takes a token, and a warp the channels that share a scale.
__global__ void store_rows(StoreRows op) {
  await_earlier_kernels();
  std::byte* target = op.place_of(blockIdx.x);
  if (target == nullptr) return;
  const RowFormat format = op.cache.format;
  const float* row = op.rows.row(blockIdx.x);
  const int first = warp_index() * RowFormat::scale_channels;
  const int end = min(first + RowFormat::scale_channels, format.width);
  const std::uint8_t scale = scale_for(row + first, min(end, format.narrow) - first);
  if (lane_index() == 0 && first < format.narrow) target[format.scale_offset(first)] = std::byte{scale};
  for (int channel = first + lane_index(); channel < end; channel += warp_lanes) {
    if (channel < format.narrow) {
      store_one(Dtype::fp8, row[channel] / power_of_two(scale), target + channel);
    } else {
      store_one(format.wide_dtype(), row[channel], target + format.offset(channel));
    }
  }
}

// A warp takes a token.
__global__ void store_keys(StoreKeys op) {
  await_earlier_kernels();
  const int position = op.places[blockIdx.x].position;
  if ((position + 1) % op.cache.block_tokens != 0) return;
  const IndexKeys cache = op.cache;
  const int page = op.places.pages(blockIdx.x)[position / op.cache.block_tokens / index_page_keys];
  const int slot = position / op.cache.block_tokens % index_page_keys;
  const float* key = op.keys.row(blockIdx.x);
  const float scale = cache.has_scales() ? power_of_two(scale_for(key, cache.width)) : 1;
  if (cache.has_scales() && lane_index() == 0) at<float>(cache.scales(page) + slot * sizeof(float)) = scale;
  for (int channel = lane_index(); channel < cache.width; channel += warp_lanes) {
    store_one(cache.dtype, key[channel] / scale,
              cache.block(page) + cache.matrix(page).offset(slot, channel));
  }
}

}  // namespace

void launch_rope_heads(cudaStream_t stream, const RopeHeads& op) {
  const int heads = op.heads.width / op.head_width;
  launch(rope_heads,
         {stream, dim3(op.heads.rows, divide_up(heads, rope_warps)),
          std::clamp(heads, 1, rope_warps) * warp_lanes},
         op);
}

void launch_store_rows(cudaStream_t stream, const StoreRows& op) {
  const int warps = divide_up(op.cache.format.width, RowFormat::scale_channels);
  launch(store_rows, {stream, dim3(op.rows.rows), warps * warp_lanes}, op);
}

void launch_store_keys(cudaStream_t stream, const StoreKeys& op) {
  launch(store_keys, {stream, dim3(op.keys.rows), warp_lanes}, op);
}

}  // namespace baton::kernels::cuda
