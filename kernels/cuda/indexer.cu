// The indexer top-k: one kernel scores each key, and another picks each token's best keys. Tokens are
// processed in runs whose scores fit in the scratch memory, so a long context needs no more memory than that.
#include <cassert>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/top_k.cuh"

namespace baton::kernels::cuda {
namespace {

// The largest query that fits in a warp's registers.
constexpr int most_index_heads = 64;
constexpr int most_index_width = 128;
constexpr int index_warps = 4;
constexpr int page_panels = index_page_keys / panel_rows;

// One token's queries, in the registers of one warp, which takes the keys a panel at a time straight from the
// cache. With g = lane / 4 and t = lane % 4, a lane has keys 2g and 2g + 1, and channels 4t to 4t + 3 of
// every 16.
template <Dtype Type, int Heads>
class IndexScorer {
 public:
  __device__ IndexScorer(const IndexerTopK& op, int token) : op_(op), pages_(op.places.pages(token)) {
#pragma unroll
    for (int tile = 0; tile < head_tiles; ++tile) {
      const int head = 8 * tile + lane_index() / 4;
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        queries_[tile][step] =
            head < op.heads() && has_step(step)
                ? at<uint2>(
                      element(op.queries, token, head * op.cache.width + 16 * step + lane_index() % 4 * 4))
                : uint2{};
      }
#pragma unroll
      for (int column = 0; column < 2; ++column) {
        const int summed = 8 * tile + lane_index() % 4 * 2 + column;
        weights_[tile][column] = summed < op.heads() ? op.weights.row(token)[summed] : 0;
      }
    }
  }

  // A stale key spoils only its own score.
  __device__ void score(int first_panel, int end_panel, int keys, float* scores) {
    const auto page_of = [&](int panel) { return pages_[min(panel, end_panel - 1) / page_panels]; };
    int page = page_of(first_panel);
    int next_page = page_of(first_panel + 1);
#pragma unroll
    for (int step = 0; step < steps; ++step) fetch(own_keys(page, first_panel), step);
#pragma unroll 1
    for (int panel = first_panel; panel < end_panel; ++panel) {
      const int later_page = page_of(panel + 2);
      const int key = panel * panel_rows + lane_index() / 4 * 2 + lane_index() % 2;
      const float scale =
          Type == Dtype::fp8 ? at<float>(op_.cache.scales(page) + key % index_page_keys * sizeof(float)) : 1;
      const float score = score_and_fetch(own_keys(next_page, min(panel + 1, end_panel - 1)));
      if (lane_index() % 4 < 2 && key < keys) scores[key] = score * scale;
      page = next_page;
      next_page = later_page;
    }
  }

 private:
  static constexpr int head_tiles = Heads / 8;
  static constexpr int steps = most_index_width / 16;
  // The size of one pair of channels, over a panel's keys.
  static constexpr int pair_bytes = 2 * panel_rows * element_bytes(Type);
  using TwoKeys = std::conditional_t<Type == Dtype::fp8, std::uint32_t, uint2>;

  __device__ bool has_step(int step) const {
    return 16 * step < op_.cache.width;
  }

  __device__ const std::byte* own_keys(int page, int panel) const {
    return op_.cache.block(page) +
           (panel % page_panels * (op_.cache.width / 2) + lane_index() % 4 * 2) * pair_bytes +
           lane_index() / 4 * sizeof(TwoKeys);
  }

  __device__ void fetch(const std::byte* keys, int step) {
    if (!has_step(step)) return;
    keys_[step][0] = read_cache<TwoKeys>(keys + 8 * step * pair_bytes);
    keys_[step][1] = read_cache<TwoKeys>(keys + (8 * step + 1) * pair_bytes);
  }

  __device__ static std::uint32_t pair_of(TwoKeys keys, int key) {
    if constexpr (Type == Dtype::fp8) {
      return widen_fp8_pair(keys, key);
    } else {
      return key == 0 ? keys.x : keys.y;
    }
  }

  // Returns the score of the lane's key 2g + t % 2.
  __device__ float score_and_fetch(const std::byte* next_keys) {
    float dots[head_tiles][4] = {};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const std::uint32_t keys[] = {pair_of(keys_[step][0], 0), pair_of(keys_[step][0], 1),
                                    pair_of(keys_[step][1], 0), pair_of(keys_[step][1], 1)};
#pragma unroll
      for (int tile = 0; tile < head_tiles; ++tile)
        mma_16x8x16(dots[tile], keys, queries_[tile][step].x, queries_[tile][step].y);
      fetch(next_keys, step);
    }
    float scores[2] = {};
#pragma unroll
    for (int index = 0; index < 4 * head_tiles; ++index) {
      scores[index % 4 / 2] =
          fmaf(weights_[index / 4][index % 2], fmaxf(dots[index / 4][index % 4], 0), scores[index % 4 / 2]);
    }
    const float even = warp_reduce<Sum, 4>(scores[0]);
    const float odd = warp_reduce<Sum, 4>(scores[1]);
    return lane_index() % 2 == 0 ? even : odd;
  }

  const IndexerTopK& op_;
  const std::int32_t* pages_;
  uint2 queries_[head_tiles][steps];
  float weights_[head_tiles][2];
  TwoKeys keys_[steps][2] = {};
};

// A warp takes one part of a token's keys. A block's warps have neighbouring tokens, so in a prompt they
// share keys in the L1 cache.
template <Dtype Type, int Heads>
__global__ void __launch_bounds__(index_warps* warp_lanes, 2)
    score_keys(const __grid_constant__ IndexerTopK op, IndexTurn turn, int parts, int least_panels) {
  await_earlier_kernels();
  const int task = blockIdx.x * index_warps + warp_index();
  const int index = task % turn.tokens;
  const int keys = op.keys_of(turn.first_token + index);
  const int panels = divide_up(keys, panel_rows);
  const int each = max(least_panels, divide_up(panels, parts));
  const int first = task / turn.tokens * each;
  if (keys <= op.top_k || first >= panels) return;
  IndexScorer<Type, Heads>(op, turn.first_token + index)
      .score(first, min(first + each, panels), keys, turn.scores_of(op, index));
}

// The scalar kernel, for any other type or size. A thread takes a key. The grid is [token][keys].
__global__ void scalar_score_keys(IndexerTopK op, IndexTurn turn) {
  await_earlier_kernels();
  const int token = turn.first_token + blockIdx.x;
  const int keys = op.keys_of(token);
  for (int key = blockIdx.y * blockDim.x + threadIdx.x; key < keys && keys > op.top_k;
       key += gridDim.y * blockDim.x) {
    const int page = op.places.pages(token)[key / index_page_keys];
    const Matrix page_keys = op.cache.matrix(page);
    float score = 0;
    for (int head = 0; head < op.heads(); ++head) {
      float sum = 0;
      for (int channel = 0; channel < op.cache.width; ++channel) {
        sum =
            fmaf(load_one(op.queries.dtype, element(op.queries, token, head * op.cache.width + channel)),
                 load_one(page_keys.dtype, page_keys.data + page_keys.offset(key % index_page_keys, channel)),
                 sum);
      }
      score = fmaf(op.weights.row(token)[head], fmaxf(sum, 0), score);
    }
    const float scale =
        op.cache.has_scales() ? at<float>(op.cache.scales(page) + key % index_page_keys * sizeof(float)) : 1;
    turn.scores_of(op, blockIdx.x)[key] = score * scale;
  }
}

// A block takes a token.
__global__ void __launch_bounds__(most_block_threads, 1) pick_best(IndexerTopK op, IndexTurn turn) {
  await_earlier_kernels();
  const int token = turn.first_token + blockIdx.x;
  list_top_k(turn.scores_of(op, blockIdx.x), op.keys_of(token), op.top_k, op.picks_of(token));
}

// Heads that a model lacks would add zeros, so both sizes give the same bits.
template <Dtype Type>
auto scoring_kernel(int heads) {
  return heads > most_index_heads / 2 ? score_keys<Type, most_index_heads>
                                      : score_keys<Type, most_index_heads / 2>;
}

void launch_scores(cudaStream_t stream, const IndexerTopK& op, const IndexTurn& turn) {
  const bool fits_registers = op.heads() <= most_index_heads && op.cache.width <= most_index_width;
  if (op.queries.dtype != Dtype::bf16 || op.cache.dtype == Dtype::f32 || !fits_registers) {
    constexpr int threads = 128;
    const int parts = std::min(divide_up(op.most_keys, threads), divide_up(2048, turn.tokens));
    return launch(scalar_score_keys, {stream, dim3(turn.tokens, parts), threads}, op, turn);
  }
  // Loading a warp's queries costs as much as scoring four panels, so short parts pay only while SMs would be
  // idle.
  const int least_panels = std::clamp(turn.tokens / 4, 1, 16);
  const int parts =
      std::min({divide_up(op.most_keys, least_panels * panel_rows), divide_up(8192, turn.tokens), 1024});
  launch(op.cache.dtype == Dtype::fp8 ? scoring_kernel<Dtype::fp8>(op.heads())
                                      : scoring_kernel<Dtype::bf16>(op.heads()),
         {stream, dim3(divide_up(turn.tokens * parts, index_warps)), index_warps * warp_lanes}, op, turn,
         parts, least_panels);
}

}  // namespace

void launch_indexer_top_k(cudaStream_t stream, const IndexerTopK& op, Scratch scratch) {
  const int at_once = static_cast<int>(scratch.size() / sizeof(float) / std::max(op.most_keys, 1));
  assert(at_once > 0);
  for (int first = 0; first < op.queries.rows; first += at_once) {
    const IndexTurn turn{first, std::min(at_once, op.queries.rows - first),
                         reinterpret_cast<float*>(scratch.data())};
    if (op.most_keys > op.top_k) launch_scores(stream, op, turn);
    launch(pick_best, {stream, dim3(turn.tokens), threads_for(op.most_keys / 8)}, op, turn);
  }
}

}  // namespace baton::kernels::cuda
