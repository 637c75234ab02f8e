// DeepSeek-V4's compressor. A thread sums one channel of one row, token by token, so it does not matter where
// steps end.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int compressor_threads = 128;

// One channel of a block's row.
struct RunningMean {
  float highest = -INFINITY;
  float total = 0;
  float sum = 0;

  __device__ void add(float gate, float value) {
    const float next_highest = fmaxf(highest, gate);
    const float decay = expf(highest - next_highest);
    const float weight = expf(gate - next_highest);
    *this = {next_highest, fmaf(total, decay, weight), fmaf(sum, decay, weight * value)};
  }
};

// Loads and stores a RunningMean in the sequence's state.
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

// Compresses one channel of the sequence that this thread block's token belongs to.
class ChannelCompressor {
 public:
  __device__ ChannelCompressor(const Compress& op, int channel)
      : op_(op), place_(op.places[blockIdx.x]), channel_(channel) {}

  // The sequence's first token in the step makes the rows that began in earlier steps, and then writes the
  // state for the next step. So the thread that reads the state is the one that writes it. Every other row is
  // made by the token that ends its block.
  __device__ void run() const {
    if (!place_.takes_part()) return;
    const int first_block = place_.first_position / op_.block_tokens;
    const int resumed_blocks = op_.overlaps ? 2 : 1;
    if (place_.position != place_.first_position) {
      const int block = place_.position / op_.block_tokens;
      if (block >= first_block + resumed_blocks && (place_.position + 1) % op_.block_tokens == 0)
        write(block, mean_of(block, {}));
      return;
    }
    const StoredMean stored_current(op_, 0, channel_);
    const StoredMean stored_next(op_, op_.overlaps ? 1 : 0, channel_);
    RunningMean current;
    RunningMean next;
    if (place_.position > 0) current = stored_current.load();
    if (place_.position > 0 && op_.overlaps) next = stored_next.load();
    if (place_.position % op_.block_tokens == 0) {
      current = next;
      next = {};
    }
    current = mean_of(first_block, current);
    write(first_block, current);
    if (op_.overlaps) {
      next = mean_of(first_block + 1, next);
      write(first_block + 1, next);
    }
    if (place_.is_tentative) return;
    if (const int last_block = (place_.end_position - 1) / op_.block_tokens; last_block > first_block) {
      current = last_block < first_block + resumed_blocks ? next : mean_of(last_block, {});
      if (op_.overlaps) next = mean_of(last_block + 1, {});
    }
    stored_current.store(current);
    if (op_.overlaps) stored_next.store(next);
  }

 private:
  __device__ int token_at(int position) const { return blockIdx.x + position - place_.position; }

  // Adds this step's tokens to the running mean of the block's row.
  __device__ RunningMean mean_of(int block, RunningMean mean) const {
    if (op_.overlaps) add_tokens(block - 1, channel_, mean);
    add_tokens(block, op_.overlaps ? op_.output.width + channel_ : channel_, mean);
    return mean;
  }

  __device__ void add_tokens(int block, int column, RunningMean& mean) const {
    const int start = block * op_.block_tokens;
    const int end = min(start + op_.block_tokens, place_.end_position);
#pragma unroll 4
    for (int position = max(start, place_.first_position); position < end; ++position) {
      const float bias = op_.gate_bias[(position - start) * op_.gates.width + column];
      mean.add(op_.gates.row(token_at(position))[column] + bias, op_.values.row(token_at(position))[column]);
    }
  }

  // Writes the block's row, if the block ends in this step.
  __device__ void write(int block, const RunningMean& mean) const {
    const int last = (block + 1) * op_.block_tokens - 1;
    if (last < place_.end_position) op_.output.row(token_at(last))[channel_] = mean.sum / mean.total;
  }

  const Compress& op_;
  TokenPlace place_;
  int channel_;
};

// The grid is [token][channels].
__global__ void compress(const __grid_constant__ Compress op) {
  await_earlier_kernels();
  const int channel = blockIdx.y * blockDim.x + threadIdx.x;
  if (channel < op.output.width) ChannelCompressor(op, channel).run();
}

}  // namespace

void launch_compress(cudaStream_t stream, const Compress& op) {
  const int threads = std::min(compressor_threads, threads_for(op.output.width));
  launch(compress, {stream, dim3(op.values.rows, divide_up(op.output.width, threads)), threads}, op);
}

}  // namespace baton::kernels::cuda
