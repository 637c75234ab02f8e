// The kernels that make latent rows and index keys: norms and rotation, the compressor, and the stores.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

// A warp takes a head. The grid is [token][head].
__global__ void turn_heads(TurnHeads op) {
  float* head = op.heads.row(blockIdx.x) + blockIdx.y * op.head_width;
  if (op.norm.size > 0) normalize_head(op.norm, head);
  const float* cosines = op.rotations + static_cast<std::ptrdiff_t>(blockIdx.x) * op.rotated;
  const float* sines = cosines + op.rotated / 2;
  for (int index = lane_index(); index < op.rotated / 2; index += warp_lanes) {
    float* pair = head + op.first_rotated + 2 * index;
    const float sine = op.backwards ? -sines[index] : sines[index];
    const float first = pair[0];
    pair[0] = first * cosines[index] - pair[1] * sine;
    pair[1] = pair[1] * cosines[index] + first * sine;
  }
}

// By one warp.
__device__ std::uint8_t scale_for(const float* values, int count) {
  float largest = 0;
  for (int index = lane_index(); index < count; index += warp_lanes)
    largest = fmaxf(largest, fabsf(values[index]));
  return fp8_scale_for(warp_reduce<Max>(largest));
}

// In both stores, a warp takes a token.
__global__ void store_rows(StoreRows op) {
  std::byte* target = op.place_of(blockIdx.x);
  if (target == nullptr) return;
  const RowFormat format = op.cache.format;
  const float* row = op.rows.row(blockIdx.x);
  for (int first = 0; first < format.narrow; first += RowFormat::scale_channels) {
    const int end = min(first + RowFormat::scale_channels, format.narrow);
    const std::uint8_t scale = scale_for(row + first, end - first);
    if (lane_index() == 0) target[format.scale_offset(first)] = std::byte{scale};
    for (int channel = first + lane_index(); channel < end; channel += warp_lanes) {
      store_one(Dtype::fp8, row[channel] / power_of_two(scale), target + channel);
    }
  }
  for (int channel = format.narrow + lane_index(); channel < format.width; channel += warp_lanes) {
    store_one(format.wide_dtype(), row[channel], target + format.offset(channel));
  }
}

__global__ void store_keys(StoreKeys op) {
  const int position = op.places[blockIdx.x].position;
  if ((position + 1) % index_block_tokens != 0) return;
  const IndexKeys cache = op.cache;
  const int page = op.places.pages(blockIdx.x)[position / index_block_tokens / index_page_keys];
  const int slot = position / index_block_tokens % index_page_keys;
  const float* key = op.keys.row(blockIdx.x);
  const float scale = cache.has_scales() ? power_of_two(scale_for(key, cache.width)) : 1;
  if (cache.has_scales() && lane_index() == 0) at<float>(cache.scales(page) + slot * sizeof(float)) = scale;
  for (int channel = lane_index(); channel < cache.width; channel += warp_lanes) {
    store_one(cache.dtype, key[channel] / scale,
              cache.block(page) + cache.matrix(page).offset(slot, channel));
  }
}

// One channel of a block's row.
struct RunningMean {
  float highest = -INFINITY;
  float total = 0;
  float sum = 0;

  __device__ void add(const Compress& op, int token, int position, int column) {
    const float gate =
        op.gates.row(token)[column] + op.gate_bias[position % op.block_tokens * op.gates.width + column];
    const float next_highest = fmaxf(highest, gate);
    const float decay = expf(highest - next_highest);
    const float weight = expf(gate - next_highest);
    *this = {next_highest, total * decay + weight, sum * decay + weight * op.values.row(token)[column]};
  }
};

// Where a sequence's state keeps it.
class StoredMean {
 public:
  __device__ StoredMean(const Compress& op, int index, int channel)
      : sums_(op.sums),
        state_(op.places.state(blockIdx.x)),
        first_row_(index * Compress::sum_rows),
        channel_(channel) {}

  __device__ RunningMean load() const { return {part(0), part(1), part(2)}; }

  __device__ void store(const RunningMean& mean) const {
    part(0) = mean.highest;
    part(1) = mean.total;
    part(2) = mean.sum;
  }

 private:
  __device__ float& part(int row) const {
    return at<float>(sums_.at(state_, first_row_ + row) + channel_ * sizeof(float));
  }

  PagedRows sums_;
  const std::int32_t* state_;
  int first_row_;
  int channel_;
};

// A thread takes a channel through all of a sequence's tokens. The grid is [token][channels].
__global__ void compress(Compress op) {
  const TokenPlace place = op.places[blockIdx.x];
  const int channel = blockIdx.y * warp_lanes + lane_index();
  if (place.position != place.first_position || channel >= op.output.width) return;
  const StoredMean stored_current(op, 0, channel);
  const StoredMean stored_next(op, op.overlaps ? 1 : 0, channel);
  RunningMean current = place.position > 0 ? stored_current.load() : RunningMean();
  RunningMean next = place.position > 0 && op.overlaps ? stored_next.load() : RunningMean();
  for (int position = place.position, token = blockIdx.x; position < place.end_position;
       ++position, ++token) {
    if (position % op.block_tokens == 0) {
      current = next;
      next = {};
    }
    current.add(op, token, position, op.overlaps ? op.output.width + channel : channel);
    if (op.overlaps) next.add(op, token, position, channel);
    if ((position + 1) % op.block_tokens == 0) op.output.row(token)[channel] = current.sum / current.total;
  }
  stored_current.store(current);
  if (op.overlaps) stored_next.store(next);
}

}  // namespace

void launch_turn_heads(cudaStream_t stream, const TurnHeads& op) {
  launch(turn_heads, {stream, dim3(op.heads.rows, op.heads.width / op.head_width), warp_lanes}, op);
}

void launch_store_rows(cudaStream_t stream, const StoreRows& op) {
  launch(store_rows, {stream, dim3(op.rows.rows), warp_lanes}, op);
}

void launch_store_keys(cudaStream_t stream, const StoreKeys& op) {
  launch(store_keys, {stream, dim3(op.keys.rows), warp_lanes}, op);
}

void launch_compress(cudaStream_t stream, const Compress& op) {
  launch(compress, {stream, dim3(op.values.rows, divide_up(op.output.width, warp_lanes)), warp_lanes}, op);
}

}  // namespace baton::kernels::cuda
