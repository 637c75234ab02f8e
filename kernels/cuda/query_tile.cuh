// GQA's inner loop: sixteen queries in the registers of one warp, and their online softmax over the pages
// that are added. The warp has `Width` channels of each query, which may be only a part of a head.
//
// With g = lane / 4 and t = lane % 4, a lane works on rows g and g + 8, called its two halves. In the order
// that staged_page.cuh gives them, the lane scores keys 8t to 8t + 7 of a page, and sums channels 8t to 8t +
// 7 of every 32.
#pragma once

#include <cmath>

#include "kernels/cuda/segments.cuh"
#include "kernels/cuda/staged_page.cuh"

namespace baton::kernels::cuda {

inline constexpr int tile_rows = 16;

// [tile][2 * half + column] is the lane's key 4 * column + tile.
using Scores = float[4][4];

// The warps that share a head's channels add up their scores in shared memory. Each of those warps adds them
// in the same order, and so computes the same softmax.
template <int HeadWarps, int Warps>
struct ScoreShares {
  __device__ void put(const Scores& scores) {
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      of_warps[warp_index()][tile][lane_index()] = {scores[tile][0], scores[tile][1], scores[tile][2],
                                                    scores[tile][3]};
    }
  }

  // After a barrier.
  __device__ void add_up(Scores& scores) const {
    const auto* shares = &of_warps[warp_index() / HeadWarps * HeadWarps];
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      float4 sums = shares[0][tile][lane_index()];
#pragma unroll
      for (int warp = 1; warp < HeadWarps; ++warp) sums = sums + shares[warp][tile][lane_index()];
      scores[tile][0] = sums.x, scores[tile][1] = sums.y, scores[tile][2] = sums.z, scores[tile][3] = sums.w;
    }
  }

  float4 of_warps[Warps][4][warp_lanes];
};

// `Reader` is a PageReader.
template <class Reader, int Width>
class QueryTile {
 public:
  __device__ QueryTile(int first_channel, float scale) : reader_(first_channel), scale_(scale * log2_e) {}

  __device__ void load(int half, const float* query, int position) {
    positions_[half] = position;
#pragma unroll
    for (int channel = 0; channel < Width; channel += 8) {
      const float2 pair = at<float2>(query + channel + lane_index() % 4 * 2);
      queries_[channel / 16][channel / 8 % 2 * 2 + half] = pack_bf16(pair.x, pair.y);
    }
  }

  __device__ void score(const std::byte* staged, Scores& scores) const {
#pragma unroll
    for (int channel = 0; channel < Width; channel += 16) {
      const Quad low = reader_.keys(staged, channel);
      const Quad high = reader_.keys(staged, channel + 8);
#pragma unroll
      for (int tile = 0; tile < 4; ++tile) {
        mma_16x8x16(scores[tile], queries_[channel / 16], low.pairs[tile], high.pairs[tile]);
      }
    }
  }

  // Unless `Masked`, every row sees the whole page. If a row sees nothing of the page, none of that row's
  // bits change. Nothing past `last_position` is read as a number.
  template <bool Masked>
  __device__ void add(const std::byte* staged, Scores& scores, int first_key, int last_position, int window) {
    const int own_key = first_key + lane_index() % 4 * 8;
#pragma unroll
    for (int index = 0; index < 16; ++index) scores[index / 4][index % 4] *= scale_;
    if constexpr (Masked) hide(scores, own_key, window);
    weigh(scores);
    add_values<Masked>(staged, scores, last_position + 1 - own_key);
  }

  __device__ void end_segment() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Fold fold =
          fold_into(all_[half], {segment_[half].highest, warp_reduce<Sum, 4>(segment_[half].total)});
      segment_[half] = {};
#pragma unroll
      for (int index = 0; index < Width / 4; ++index) {
        float& sum = sums_[index / 8][index % 4][2 * half + index / 4 % 2];
        folded_[half][index] = fold(folded_[half][index], sum);
        sum = 0;
      }
    }
  }

  // These three methods work on the folded result of the finished segments.
  __device__ SoftmaxSums softmax(int half) const {
    return all_[half];
  }

  __device__ void forget(int half) {
    all_[half] = {};
#pragma unroll
    for (float& sum : folded_[half]) sum = 0;
  }

  __device__ void store(int half, float factor, Dtype dtype, std::byte* output) const {
#pragma unroll
    for (int quad = 0; quad < Width / 16; ++quad) {
      const float* sums = &folded_[half][4 * quad];
      const int channel = quad / 2 * 32 + lane_index() % 4 * 8 + quad % 2 * 4;
      store_four(dtype, float4{sums[0], sums[1], sums[2], sums[3]} * factor,
                 output + channel * element_bytes(dtype));
    }
  }

 private:
  __device__ void hide(Scores& scores, int own_key, int window) const {
    // A later key has a negative age, which as an unsigned number is above any window.
    const unsigned oldest = window > 0 ? window - 1 : INT32_MAX;
#pragma unroll
    for (int index = 0; index < 16; ++index) {
      const int tile = index / 4;
      const int entry = index % 4;
      const unsigned age = positions_[entry / 2] - (own_key + entry % 2 * 4 + tile);
      if (age > oldest) scores[tile][entry] = -INFINITY;
    }
  }

  // Turns scores into weights, relative to each row's highest so far.
  __device__ void weigh(Scores& scores) {
    float decays[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float highest = segment_[half].highest;
#pragma unroll
      for (int key = 0; key < 8; ++key) highest = fmaxf(highest, scores[key % 4][2 * half + key / 4]);
      highest = warp_reduce<FloatMax, 4>(highest);
      decays[half] = fast_exp2(segment_[half].highest - highest);
      segment_[half] = {highest, segment_[half].total * decays[half]};
#pragma unroll
      for (int key = 0; key < 8; ++key) {
        float& score = scores[key % 4][2 * half + key / 4];
        score = fast_exp2(score - highest);
        segment_[half].total += score;
      }
    }
    // Far into a segment, few pages raise any row's highest score.
    if (__any_sync(all_lanes, decays[0] != 1 || decays[1] != 1)) decay_sums(decays);
  }

  __device__ void decay_sums(const float (&decays)[2]) {
#pragma unroll
    for (int index = 0; index < Width / 2; ++index)
      sums_[index / 16][index / 4 % 4][index % 4] *= decays[index / 2 % 2];
  }

  // An MMA takes four of each lane's eight keys, so the weights stay in the lanes that made them.
  template <bool Masked>
  __device__ void add_values(const std::byte* staged, const Scores& weights, int own_keys_written) {
#pragma unroll
    for (int column = 0; column < 2; ++column) {
      const std::uint32_t packed[] = {pack_bf16(weights[0][column], weights[1][column]),
                                      pack_bf16(weights[0][2 + column], weights[1][2 + column]),
                                      pack_bf16(weights[2][column], weights[3][column]),
                                      pack_bf16(weights[2][2 + column], weights[3][2 + column])};
      const std::uint32_t low_mask = Masked ? pair_mask(own_keys_written - 4 * column) : ~0U;
      const std::uint32_t high_mask = Masked ? pair_mask(own_keys_written - 4 * column - 2) : ~0U;
#pragma unroll
      for (int channel = 0; channel < Width; channel += 32) {
        const Quad low = reader_.values(staged, channel, 4 * column);
        const Quad high = reader_.values(staged, channel, 4 * column + 2);
#pragma unroll
        for (int tile = 0; tile < 4; ++tile) {
          mma_16x8x16(sums_[channel / 32][tile], packed, low.pairs[tile] & low_mask,
                      high.pairs[tile] & high_mask);
        }
      }
    }
  }

  // Clears the values of a pair that were never written: 0 times a stale NaN would not be 0.
  __device__ static std::uint32_t pair_mask(int written) {
    if (written >= 2) return ~0U;
    return written == 1 ? 0xffff : 0;
  }

  Reader reader_;
  float scale_;
  std::uint32_t queries_[Width / 16][4];
  int positions_[2];
  SoftmaxSums segment_[2];  // Its totals cover only the lane's own keys.
  SoftmaxSums all_[2];
  float sums_[Width / 32][4][4] = {};  // The current segment's.
  float folded_[2][Width / 4] = {};    // The earlier segments'.
};

}  // namespace baton::kernels::cuda
