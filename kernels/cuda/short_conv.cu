// The short convolution of a gated delta net.
//
// An output depends only on its channel's last few inputs, so a sequence's tokens are cut into runs that
// different blocks take. Only the first run reads the state. That run also writes the state, so no block has
// to wait for another.
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int run_tokens = 8;
constexpr int most_earlier_inputs = max_conv_taps - 1;
static_assert(run_tokens >= most_earlier_inputs, "the second run finds all its inputs in the step");
// Enough for a key head of 128 channels with six value heads.
constexpr int most_conv_threads = 256;

// Four channels of one key head, for the run that starts at `token`.
class ConvQuad {
 public:
  // `channel` counts as in DeltaState::last_input().
  __device__ ConvQuad(const ShortConv& op, int token, int head, int channel)
      : state_(op.state), place_(op.state.places[token]), token_(token), head_(head), channel_(channel) {
    const int part = min(channel / state_.shape.key_width, 2);
    part_ = &op.parts[part];
    column_ = head * op.channels_of(part) + channel - op.first_channel_of(part);
  }

  __device__ void convolve(int tokens) const {
    const int taps = state_.shape.taps;
    float4 weights[max_conv_taps];  // The newest input's first.
    float4 inputs[most_earlier_inputs + run_tokens];
#pragma unroll
    for (int age = 0; age < max_conv_taps; ++age) {
      const float* own = part_->weights + column_ * taps + max(taps - 1 - age, 0);
      weights[age] = age < taps ? float4{own[0], own[taps], own[2 * taps], own[3 * taps]} : float4{};
    }
#pragma unroll
    for (int index = -most_earlier_inputs; index < run_tokens; ++index) {
      const int position = place_.position + index;
      const bool is_needed = index > -taps && index < tokens && position >= 0;
      const bool is_in_state = index < 0 && position < place_.first_position;
      inputs[most_earlier_inputs + index] =
          is_needed ? (is_in_state ? in_state(position) : in_step(position)) : float4{};
    }
#pragma unroll
    for (int index = 0; index < run_tokens; ++index) {
      if (index >= tokens) break;
      float4 sums{};
#pragma unroll
      for (int age = most_earlier_inputs; age >= 0; --age) {
        if (age < taps) sums = add_products(sums, weights[age], inputs[most_earlier_inputs + index - age]);
      }
      at<float4>(part_->output.row(token_ + index) + column_) = silu(sums);
    }
  }

  __device__ void keep_last_inputs() const {
    const int first = max(place_.first_position, place_.end_position - (state_.shape.taps - 1));
    for (int position = first; position < place_.end_position; ++position)
      in_state(position) = in_step(position);
  }

 private:
  __device__ float4& in_state(int position) const {
    return at<float4>(state_.last_input(token_, head_, channel_, position));
  }
  __device__ float4& in_step(int position) const {
    return at<float4>(part_->input.row(token_ + position - place_.position) + column_);
  }

  const DeltaState& state_;
  const ShortConv::Part* part_;
  TokenPlace place_;
  int token_;
  int head_;
  int channel_;
  int column_;
};

// One warp calls it.
__device__ void scale_to_length(float length, float* head, int channels) {
  float squares = 0;
  for (int channel = 4 * lane_index(); channel < channels; channel += 4 * warp_lanes)
    squares = dot(at<float4>(head + channel), at<float4>(head + channel), squares);
  const float factor = length / sqrtf(warp_reduce<Sum>(squares) + ShortConv::length_epsilon);
  for (int channel = 4 * lane_index(); channel < channels; channel += 4 * warp_lanes)
    at<float4>(head + channel) = at<float4>(head + channel) * factor;
}

__device__ void convolve_run(const ShortConv& op, int token, int head) {
  const TokenPlace& place = op.state.places[token];
  const int tokens = min(run_tokens, place.end_position - place.position);
  for (int channel = 4 * threadIdx.x; channel < op.state.shape.channels(); channel += 4 * blockDim.x) {
    const ConvQuad quad(op, token, head, channel);
    quad.convolve(tokens);
    if (place.is_first() && !place.is_tentative) quad.keep_last_inputs();
  }
  __syncthreads();
  const int heads = tokens * static_cast<int>(op.parts.size());
  for (int index = warp_index(); index < heads; index += blockDim.x / warp_lanes) {
    const ShortConv::Part& part = op.parts[index / tokens];
    const int channels = op.channels_of(index / tokens);
    if (part.length != 0)
      scale_to_length(part.length, part.output.row(token + index % tokens) + head * channels, channels);
  }
}

// A block takes the runs that start in its `block_rows` rows. The grid is [rows][key head].
__global__ void __launch_bounds__(most_conv_threads, 1)
    short_conv(const __grid_constant__ ShortConv op, int block_rows) {
  await_earlier_kernels();
  const int end = min(op.parts[0].input.rows, (blockIdx.x + 1) * block_rows);
  for (int token = blockIdx.x * block_rows; token < end; ++token) {
    const TokenPlace& place = op.state.places[token];
    if (place.takes_part() && (place.position - place.first_position) % run_tokens == 0)
      convolve_run(op, token, blockIdx.y);
  }
}

}  // namespace

void launch_short_conv(cudaStream_t stream, const ShortConv& op) {
  if (op.state.sequences.count == 0) return;
  // About one run for each block.
  const int rows = op.parts[0].input.rows;
  const int block_rows = std::min(run_tokens, rows / op.state.sequences.count);
  const int threads = std::min(most_conv_threads, threads_for(op.state.shape.channels() / 4));
  launch(short_conv, {stream, dim3(divide_up(rows, block_rows), op.state.key_heads), threads}, op,
         block_rows);
}

}  // namespace baton::kernels::cuda
