// The indexer: scores on tensor cores, then each token's best. Tokens take turns with the scratch memory, so
// the scores of a long context never need more than that.
#include <cassert>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"
#include "kernels/ranking.hpp"

namespace baton::kernels::cuda {
namespace {

// A warp for each panel of a page.
constexpr int index_threads = index_page_keys / panel_rows * warp_lanes;
constexpr int mma_heads = 8;
constexpr int head_tiles = 8;
// Enough blocks to fill a GPU with one token. With many tokens, each takes more pages.
constexpr int index_blocks = 1024;

// One warp's work: 16 keys for one token.
class PanelScorer {
 public:
  __device__ PanelScorer(const PickRows& op, int token, int page)
      : op_(op), token_(token), page_(page), key_(warp_index() * panel_rows + lane_index() / 4) {}

  // Of the page's keys. A stale key spoils only its own.
  __device__ void write(float* scores, int keys) {
    for (int head = 0; head < op_.heads(); head += head_tiles * mma_heads) add_heads(head);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int key = key_ + 8 * half;
      const float score = warp_reduce<Sum, 4>(scores_[half]);
      if (lane_index() % 4 != 0 || key >= keys) continue;
      scores[key] =
          op_.cache.has_scales() ? score * at<float>(op_.cache.scales(page_) + key * sizeof(float)) : score;
    }
  }

 private:
  __device__ SplitPair key_pair(int key, int channel) const {
    const Matrix keys = op_.cache.matrix(page_);
    return split(load_one(keys.dtype, keys.data + keys.offset(key, channel)),
                 load_one(keys.dtype, keys.data + keys.offset(key, channel + 1)));
  }

  __device__ SplitPair query_pair(int head, int channel) const {
    const float2 pair =
        at<float2>(op_.queries.row(token_) + min(head, op_.heads() - 1) * op_.cache.width + channel);
    return split(pair.x, pair.y);
  }

  __device__ void add_heads(int first_head) {
    float dots[head_tiles][4] = {};
    for (int first = 0; first < op_.cache.width; first += panel_rows) {
      add_channels(dots, first_head, first + lane_index() % 4 * 2);
    }
#pragma unroll
    for (int index = 0; index < head_tiles * 4; ++index) {
      const int head = first_head + index / 4 * mma_heads + lane_index() % 4 * 2 + index % 2;
      if (head >= op_.heads()) continue;
      scores_[index % 4 / 2] += op_.weights.row(token_)[head] * fmaxf(dots[index / 4][index % 4], 0);
    }
  }

  __device__ void add_channels(float (&dots)[head_tiles][4], int first_head, int channel) const {
    const SplitPair keys[] = {key_pair(key_, channel), key_pair(key_ + 8, channel),
                              key_pair(key_, channel + 8), key_pair(key_ + 8, channel + 8)};
    const std::uint32_t high[] = {keys[0].high, keys[1].high, keys[2].high, keys[3].high};
    const std::uint32_t low[] = {keys[0].low, keys[1].low, keys[2].low, keys[3].low};
#pragma unroll
    for (int tile = 0; tile < head_tiles; ++tile) {
      if (first_head + tile * mma_heads >= op_.heads()) break;
      const int head = first_head + tile * mma_heads + lane_index() / 4;
      const SplitPair first = query_pair(head, channel);
      const SplitPair second = query_pair(head, channel + 8);
      mma_16x8x16(dots[tile], high, first.high, second.high);
      mma_16x8x16(dots[tile], high, first.low, second.low);
      if (op_.cache.dtype == Dtype::f32) mma_16x8x16(dots[tile], low, first.high, second.high);
    }
  }

  PickRows op_;
  int token_;
  int page_;
  int key_;  // The lane's. It also has the one 8 further on.
  float scores_[2] = {};
};

__device__ float* scores_of_block(const PickRows& op, float* scores) {
  return scores + static_cast<std::ptrdiff_t>(blockIdx.x) * op.most_keys;
}

// The grid is [token][pages].
__global__ void __launch_bounds__(index_threads, 2) score_keys(PickRows op, int first_token, float* scores) {
  const int token = first_token + blockIdx.x;
  const int keys = op.keys_of(token);
  if (keys <= op.most_picks) return;
  for (int first = blockIdx.y * index_page_keys; first < keys; first += gridDim.y * index_page_keys) {
    const int page = op.places.pages(token)[first / index_page_keys];
    PanelScorer(op, token, page).write(scores_of_block(op, scores) + first, keys - first);
  }
}

// The order of the score at this rank, found bit by bit.
__device__ std::uint32_t order_at(const float* scores, int keys, int rank) {
  std::uint32_t found = 0;
  for (std::uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
    int as_high = 0;
    for (int key = threadIdx.x; key < keys; key += blockDim.x)
      as_high += order_of(scores[key]) >= (found | bit) ? 1 : 0;
    if (block_reduce<Sum>(as_high) >= rank) found |= bit;
  }
  return found;
}

// A block takes a token.
__global__ void pick_best(PickRows op, int first_token, float* all_scores) {
  const int keys = op.keys_of(first_token + blockIdx.x);
  std::int32_t* picks = op.picks_of(first_token + blockIdx.x);
  const OwnItems own = own_items(keys);
  if (keys <= op.most_picks) {
    for (int key = own.first; key < own.end; ++key) picks[key] = key;
    return;
  }
  const float* scores = scores_of_block(op, all_scores);
  const std::uint32_t bar = order_at(scores, keys, op.most_picks);
  int above = 0;
  int level = 0;
  for (int key = own.first; key < own.end; ++key) {
    above += order_of(scores[key]) > bar ? 1 : 0;
    level += order_of(scores[key]) == bar ? 1 : 0;
  }
  // The earliest of those at the bar fill the places that are left.
  const int places_left = op.most_picks - block_reduce<Sum>(above);
  int level_before = block_sum_before(level);
  int next = block_sum_before(above) + min(level_before, places_left);
  for (int key = own.first; key < own.end; ++key) {
    const std::uint32_t order = order_of(scores[key]);
    if (order > bar || (order == bar && level_before++ < places_left)) picks[next++] = key;
  }
}

}  // namespace

void launch_pick_rows(cudaStream_t stream, const PickRows& op, Scratch scratch) {
  auto* scores = reinterpret_cast<float*>(scratch.data());
  const int at_once = static_cast<int>(scratch.size() / sizeof(float) / std::max(op.most_keys, 1));
  assert(at_once > 0);
  for (int first = 0; first < op.queries.rows; first += at_once) {
    const int tokens = std::min(at_once, op.queries.rows - first);
    const int parts = std::min(divide_up(index_blocks, tokens), divide_up(op.most_keys, index_page_keys));
    launch(score_keys, {stream, dim3(tokens, parts), index_threads}, op, first, scores);
    launch(pick_best, {stream, dim3(tokens), threads_for(op.most_keys / 32)}, op, first, scores);
  }
}

}  // namespace baton::kernels::cuda
