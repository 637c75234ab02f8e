// Split-KV: how attention splits a context, so that prefill and decode give the same bits in any batch.
//
// Keys come in tiles of 32, and tiles in segments that start at fixed positions. Each segment gets a softmax
// of its own, and the segments are folded (merged) into the result one after another. A block may do the
// folding itself, or leave its segments in scratch memory for a second kernel. The arithmetic is the same, so
// the split may suit the batch.
#pragma once

#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {

inline constexpr int tile_keys = 32;

// The first 64 segments have this many tiles. After 8,192 keys, segments double in size each time that the
// context doubles, so a million keys make 288 segments.
inline constexpr int first_segment_tiles = 4;
inline constexpr int segments_per_doubling = 32;

// Numbers the segments that hold some query's keys.
struct Segments {
  // In a sliding window, segments keep their first size. So a window has as many at any position.
  bool are_equal = false;
  int first_tile = 0;  // Above 0 only in a window.

  // Where segment 0 would start, if the window did not cut it short.
  __device__ int origin() const { return first_tile & -first_segment_tiles; }

  __device__ int of(int tile) const {
    const int units = (tile - origin()) / first_segment_tiles;
    const int doublings = are_equal ? 0 : 32 - __clz(units / (2 * segments_per_doubling));
    return doublings * segments_per_doubling + (units >> doublings);
  }

  __device__ int start_of(int segment) const {
    const int doublings = are_equal ? 0 : max(segment / segments_per_doubling - 1, 0);
    return origin() + ((segment - doublings * segments_per_doubling) << doublings) * first_segment_tiles;
  }

  // The first tile after the segment that holds `tile`.
  __device__ int end_of(int tile) const { return start_of(of(tile) + 1); }

  // How many segments start before this tile.
  __device__ int before(int tile) const { return tile == origin() ? 0 : of(tile - 1) + 1; }
};

// The state of an online softmax. Scores are scaled for exp2, and weights are relative to the highest score.
struct alignas(8) SoftmaxSums {
  float highest = -3e38F;  // Finite, so that a run of masked keys weighs nothing and makes no NaN.
  float total = 0;
};

// The factors by which the sums of two runs of keys are multiplied, to add them up.
struct Fold {
  float of_earlier;
  float of_later;

  __device__ float operator()(float earlier, float later) const {
    return fmaf(later, of_later, earlier * of_earlier);
  }
};

__device__ inline Fold fold_into(SoftmaxSums& earlier, SoftmaxSums later) {
  const float highest = fmaxf(earlier.highest, later.highest);
  const Fold fold{fast_exp2(earlier.highest - highest), fast_exp2(later.highest - highest)};
  earlier = {highest, fold(earlier.total, later.total)};
  return fold;
}

// Adds an attention sink: a key with this score and no value. Returns the factor for the sums so far.
__device__ inline float fold_sink(SoftmaxSums& all, float score) {
  return fold_into(all, {score * log2_e, 1}).of_earlier;
}

// Each context gets the same number of workers, whatever its length, so that a CUDA graph can hold the
// launch. Worker 0 folds the first segments. If there are no other segments, it writes the output. Otherwise
// its result takes slot 0, and each further segment takes a slot of its own.
struct Split {
  int workers = 1;
  int least_tiles = 1;  // The fewest tiles that a worker gets.
  int slots = 1;
  SoftmaxSums* softmaxes = nullptr;  // [query][slot]
  float* sums = nullptr;             // [query][slot][channel]

  static Split in(Scratch scratch, std::size_t queries, int width, int workers, int least_tiles) {
    constexpr std::size_t most_slots = 512;
    const auto slots = static_cast<int>(
        std::min(most_slots, scratch.size() / (queries * (width * sizeof(float) + sizeof(SoftmaxSums)))));
    if (workers < 2 || slots < 2) return {};
    auto* sums = reinterpret_cast<float*>(scratch.data());
    return {std::min(workers, slots), least_tiles, slots,
            reinterpret_cast<SoftmaxSums*>(sums + queries * slots * width), sums};
  }
};

// One context under a split.
class SplitContext {
 public:
  __device__ SplitContext(const Split& split, int keys, Segments segments = {})
      : segments_(segments),
        end_(divide_up(keys, tile_keys)),
        count_(segments.before(end_)),
        each_(max(split.least_tiles, divide_up(end_ - segments.origin(), split.workers))),
        folded_(min(count_, max(segments.before(segments.origin() + each_), count_ - split.slots + 1))) {}

  // A worker's tiles end where the next one's start.
  __device__ int first_tile(int worker) const {
    if (worker == 0) return segments_.first_tile;
    const int even_share = min(segments_.origin() + worker * each_, end_);
    return min(end_, segments_.start_of(max(folded_, segments_.before(even_share))));
  }

  __device__ int segment_end(int tile) const { return min(end_, segments_.end_of(tile)); }
  __device__ int slot_of(int tile) const { return max(0, segments_.of(tile) - folded_ + 1); }
  __device__ int slots() const { return count_ - folded_ + 1; }

 private:
  Segments segments_;
  int end_;  // In tiles.
  int count_;
  int each_;
  int folded_;
};

// Folds one channel of a query's slots, and their softmaxes into `all`.
__device__ inline float fold_slots(const Split& split, int query, int slots, int width, int channel,
                                   SoftmaxSums& all) {
  constexpr int at_once = 16;
  const int first_slot = query * split.slots;
  float sum = 0;
  for (int first = 0; first < slots; first += at_once) {
    SoftmaxSums softmaxes[at_once];
    float sums[at_once];
#pragma unroll
    for (int index = 0; index < at_once; ++index) {
      const int slot = first_slot + min(first + index, slots - 1);
      softmaxes[index] = split.softmaxes[slot];
      sums[index] = split.sums[slot * width + channel];
    }
#pragma unroll
    for (int index = 0; index < at_once; ++index) {
      if (first + index < slots) sum = fold_into(all, softmaxes[index])(sum, sums[index]);
    }
  }
  return sum;
}

}  // namespace baton::kernels::cuda
