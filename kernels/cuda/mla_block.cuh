// One block's MLA on tensor cores: 16 or 32 heads of one token, over some tiles of its rows.
//
// Each warp owns 64 channels, of the queries, the rows and the output, and keeps them in registers. For a
// tile, the warps' parts of each score meet in shared memory, where each thread turns four scores into
// softmax weights. With g = lane / 4 and t = lane % 4, a lane loads channels 16t to 16t + 15 of every eighth
// row from g on.
#pragma once

#include "kernels/cuda/row_pieces.cuh"
#include "kernels/cuda/segments.cuh"

namespace baton::kernels::cuda {

inline constexpr int mla_warp_channels = RowFormat::scale_channels;

// The final factor for a head's folded sums: the softmax's normalization, with the attention sink.
__device__ inline float mla_factor(const Mla& op, int head, SoftmaxSums all) {
  const float kept = op.sinks != nullptr ? fold_sink(all, op.sinks[head]) : 1;
  return all.total > 0 ? kept / all.total : all.total;
}

template <Dtype Type, int HeadTiles, int Warps>
class MlaBlock {
 public:
  static constexpr int heads = 16 * HeadTiles;
  // A lane keeps its folded sums in shared memory, as far as they fit in the 99 KB of the smallest GPUs. If
  // all of them fit, an SM has enough registers for two blocks.
  static constexpr bool shares_sm = HeadTiles == 1 && Warps == 8;
  static constexpr int shared_folds = shares_sm ? 8 : 2;

  // The strides of 40 and 72 leave no bank conflict.
  struct Shared {
    std::uint16_t values[Warps][tile_keys][72];
    float scores[Warps][heads][40];
    std::uint16_t weights[heads][40];
    float decays[heads];
    Fold folds[heads];
    // A ring of row addresses, since finding a row takes up to three dependent loads.
    const std::byte* rows[1024];
    float4 folded[shared_folds][Warps * warp_lanes];
  };

  static_assert(sizeof(Shared) <= 99 * 1024);

  __device__ MlaBlock(const Mla& op, const Split& split, int token, int first_head)
      : op_(op),
        split_(split),
        token_(token),
        first_head_(first_head),
        all_heads_(op.heads()),
        keys_(op.rows_of(token)),
        context_(split, keys_),
        // A lane whose channels lie past the row's width reads the row's start instead, and multiplies that
        // by queries of zeros.
        pieces_(op.cache.format, own_channel() < width() ? own_channel() : 0) {}

  __device__ void run(int worker) {
    const int first = context_.first_tile(worker);
    const int end = context_.first_tile(worker + 1);
    if (worker > 0 && first == end) return;
    load_queries();
    forget_folded();
    for (int index = lane_index(); index < heads * 40 && !has_channels(); index += warp_lanes)
      shared().scores[warp_index()][index / 40][index % 40] = 0;
    find_rows(first, min(end, first + ring_tiles));
    __syncthreads();
    if (first < end) fetch_rows(first);
    int segment_end = context_.segment_end(first);
#pragma unroll 1
    for (int tile = first; tile < end; ++tile) {
      if (has_channels()) {
        score();
        if (tile + 1 < end) fetch_rows(tile + 1);
      }
      __syncthreads();
      if (tile > first && ((tile - first) & (ring_tiles / 2 - 1)) == 0)
        find_rows(tile + ring_tiles / 2, min(end, tile + ring_tiles));
      if (weighs()) weigh(tile, tile + 1 == segment_end);
      __syncthreads();
      if (has_channels()) add_values();
      if (tile + 1 != segment_end) continue;
      mark_rare_path();
      fold_sums();
      if (worker > 0 || (tile + 1 == end && context_.slots() > 1)) move_to_slot(context_.slot_of(tile));
      segment_end = context_.segment_end(tile + 1);
    }
    if (context_.slots() == 1) write_output();
  }

 private:
  static constexpr int ring_tiles = 1024 / tile_keys;
  // The first 256 threads compute the softmax weights: `head_threads` threads for each head, each with
  // `own_keys` keys.
  static constexpr int head_threads = 256 / heads;
  static constexpr int own_keys = tile_keys / head_threads;
  // A score may pass the highest so far by this much, as a power of two, before the sums are scaled down.
  static constexpr float slack = 8;

  __device__ static Shared& shared() {
    return at<Shared>(dynamic_shared_memory());
  }
  __device__ static int first_channel() {
    return warp_index() * mla_warp_channels;
  }
  __device__ static int own_channel() {
    return first_channel() + lane_index() % 4 * 16;
  }
  __device__ static bool weighs() {
    return Warps == 8 || threadIdx.x < 256;
  }
  __device__ static int weighed_head() {
    return threadIdx.x / head_threads;
  }
  __device__ static bool leads_head() {
    return weighs() && threadIdx.x % head_threads == 0;
  }
  // The lane's row of the block's heads, in each half of each tile of the sums.
  __device__ static int own_head(int half) {
    return 8 * half + lane_index() / 4;
  }
  __device__ int width() const {
    return op_.cache.format.width;
  }
  __device__ bool has_channels() const {
    return first_channel() < width();
  }

  // The sums of the finished segments, at the lane's two pairs of channels in a run of 16 channels.
  __device__ float4& folded(int half, int run) {
    const int index = 4 * half + run;
    return index < shared_folds ? shared().folded[index][threadIdx.x] : folded_[index];
  }

  __device__ void forget_folded() {
#pragma unroll
    for (int index = 0; index < 8 * HeadTiles; ++index) folded(index / 4, index % 4) = {};
  }

  __device__ void load_queries() {
#pragma unroll
    for (int index = 0; index < 4 * HeadTiles; ++index) {
      const int half = index / 2;
      const int head = min(first_head_ + own_head(half), all_heads_ - 1);
      uint4 pairs{};
      if (own_channel() < width())
        pairs = at<uint4>(element(op_.queries, token_, head * width() + own_channel() + index % 2 * 8));
      auto* steps = &queries_[half / 2][index % 2 * 2];
      steps[0][half % 2] = pairs.x;
      steps[0][half % 2 + 2] = pairs.y;
      steps[1][half % 2] = pairs.z;
      steps[1][half % 2 + 2] = pairs.w;
    }
  }

  // Keys past the end repeat the last key, and get no weight.
  __device__ void find_rows(int first_tile, int end_tile) const {
    mark_rare_path();
    for (int key = first_tile * tile_keys + threadIdx.x; key < end_tile * tile_keys;
         key += Warps * warp_lanes) {
      shared().rows[key % (ring_tiles * tile_keys)] = op_.row(token_, min(key, keys_ - 1));
    }
  }

  __device__ void fetch_rows(int tile) {
    pieces_.fetch(&shared().rows[(tile & (ring_tiles - 1)) * tile_keys + lane_index() / 4]);
  }

  __device__ void score() {
    pieces_.widen();
    __syncwarp();  // The last tile's values have been read.
    std::uint16_t* values = &shared().values[warp_index()][lane_index() / 4][lane_index() % 4 * 16];
    float* own = &shared().scores[warp_index()][own_head(0)][lane_index() % 4 * 2];
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const std::uint32_t* pairs = pieces_.pairs(part);
      at<uint4>(values + 8 * part * 72) = {pairs[0], pairs[1], pairs[2], pairs[3]};
      at<uint4>(values + 8 * part * 72 + 8) = {pairs[4], pairs[5], pairs[6], pairs[7]};
#pragma unroll
      for (int tile = 0; tile < HeadTiles; ++tile) {
        float scores[4] = {};
#pragma unroll
        for (int step = 0; step < 4; ++step)
          mma_16x8x16(scores, queries_[tile][step], pairs[2 * step], pairs[2 * step + 1]);
        at<float2>(own + 16 * tile * 40 + 8 * part) = {scores[0], scores[1]};
        at<float2>(own + (16 * tile + 8) * 40 + 8 * part) = {scores[2], scores[3]};
      }
    }
  }

  __device__ void weigh(int tile, bool ends_segment) {
    struct alignas(4 * own_keys) Scores {
      float of[own_keys];
    };
    const int own_key = threadIdx.x % head_threads * own_keys;
    Scores scores = at<Scores>(&shared().scores[0][weighed_head()][own_key]);
#pragma unroll
    for (int warp = 1; warp < Warps; ++warp) {
      const Scores share = at<Scores>(&shared().scores[warp][weighed_head()][own_key]);
#pragma unroll
      for (int key = 0; key < own_keys; ++key) scores.of[key] += share.of[key];
    }
    float highest = -INFINITY;
#pragma unroll
    for (int key = 0; key < own_keys; ++key) {
      scores.of[key] =
          key < keys_ - tile * tile_keys - own_key ? scores.of[key] * (op_.scale * log2_e) : -INFINITY;
      highest = fmaxf(highest, scores.of[key]);
    }
    highest = warp_reduce<FloatMax, head_threads>(highest);
    if (highest <= segment_.highest + slack) highest = segment_.highest;
    const bool starts_segment = segment_.highest == SoftmaxSums().highest;
    const float decay = starts_segment ? 1 : fast_exp2(segment_.highest - highest);
    segment_ = {highest, segment_.total * decay};
#pragma unroll
    for (float& score : scores.of) segment_.total += score = fast_exp2(score - highest);
#pragma unroll
    for (int key = 0; key < own_keys; key += 2)
      at<std::uint32_t>(&shared().weights[weighed_head()][own_key + key]) =
          pack_bf16(scores.of[key], scores.of[key + 1]);
    if (leads_head()) shared().decays[weighed_head()] = decay;
    if (!ends_segment) return;
    mark_rare_path();
    const Fold fold = fold_into(all_, {highest, warp_reduce<Sum, head_threads>(segment_.total)});
    segment_ = {};
    if (leads_head()) shared().folds[weighed_head()] = fold;
  }

  __device__ void add_values() {
#pragma unroll
    for (int tile = 0; tile < HeadTiles; ++tile) {
      const float decays[] = {shared().decays[own_head(2 * tile)], shared().decays[own_head(2 * tile + 1)]};
      if (!__any_sync(all_lanes, decays[0] != 1 || decays[1] != 1)) continue;
      mark_rare_path();
#pragma unroll
      for (int index = 0; index < 32; ++index) sums_[tile][index / 4][index % 4] *= decays[index % 4 / 2];
    }
    const std::uint16_t* own_values =
        &shared().values[warp_index()][lane_index() % 16][lane_index() / 16 * 8];
#pragma unroll
    for (int first = 0; first < tile_keys; first += 16) {
      std::uint32_t weights[HeadTiles][4];
#pragma unroll
      for (int tile = 0; tile < HeadTiles; ++tile) {
        load_matrices(weights[tile],
                      reinterpret_cast<const std::byte*>(
                          &shared().weights[16 * tile + lane_index() % 16][first + lane_index() / 16 * 8]));
      }
#pragma unroll
      for (int chunk = 0; chunk < 8; chunk += 2) {
        std::uint32_t values[4];
        load_matrices<true>(values, reinterpret_cast<const std::byte*>(own_values + first * 72 + chunk * 8));
#pragma unroll
        for (int tile = 0; tile < HeadTiles; ++tile) {
          mma_16x8x16(sums_[tile][chunk], weights[tile], values[0], values[1]);
          mma_16x8x16(sums_[tile][chunk + 1], weights[tile], values[2], values[3]);
        }
      }
    }
  }

  __device__ void fold_sums() {
#pragma unroll
    for (int half = 0; half < 2 * HeadTiles; ++half) {
      const Fold fold = shared().folds[own_head(half)];
#pragma unroll
      for (int run = 0; run < 4; ++run) {
        float* low = &sums_[half / 2][2 * run][half % 2 * 2];
        float* high = &sums_[half / 2][2 * run + 1][half % 2 * 2];
        float4& all = folded(half, run);
        all = {fold(all.x, low[0]), fold(all.y, low[1]), fold(all.z, high[0]), fold(all.w, high[1])};
        low[0] = low[1] = high[0] = high[1] = 0;
      }
    }
  }

  // Neighbouring lanes swap pairs, so that each has four neighbouring channels to store.
  template <class Store>
  __device__ void store_folded(Store store) {
    const bool is_odd = lane_index() % 2 != 0;
#pragma unroll
    for (int half = 0; half < 2 * HeadTiles; ++half) {
#pragma unroll
      for (int run = 0; run < 4; ++run) {
        const float4 own = folded(half, run);
        const float first = __shfl_xor_sync(all_lanes, is_odd ? own.x : own.z, 1);
        const float second = __shfl_xor_sync(all_lanes, is_odd ? own.y : own.w, 1);
        const int channel = first_channel() + 16 * run + (is_odd ? 8 : 0) + lane_index() % 4 / 2 * 4;
        if (channel >= width() || first_head_ + own_head(half) >= all_heads_) continue;
        store(own_head(half), channel,
              is_odd ? float4{first, second, own.z, own.w} : float4{own.x, own.y, first, second});
      }
    }
  }

  __device__ void move_to_slot(int slot) {
    const auto slot_of = [&](int head) {
      return (token_ * all_heads_ + first_head_ + head) * split_.slots + slot;
    };
    if (leads_head() && first_head_ + weighed_head() < all_heads_)
      split_.softmaxes[slot_of(weighed_head())] = all_;
    all_ = {};
    store_folded([&](int own, int channel, float4 sums) {
      at<float4>(split_.sums + slot_of(own) * width() + channel) = sums;
    });
    forget_folded();
  }

  __device__ void write_output() {
    __syncthreads();  // The last decays have been read.
    if (leads_head())
      shared().decays[weighed_head()] =
          mla_factor(op_, min(first_head_ + weighed_head(), all_heads_ - 1), all_);
    __syncthreads();
    store_folded([&](int own, int channel, float4 sums) {
      store_four(Dtype::bf16, sums * shared().decays[own],
                 element(op_.output, token_, (first_head_ + own) * width() + channel));
    });
  }

  const Mla& op_;
  const Split& split_;
  int token_;
  int first_head_;
  int all_heads_;
  int keys_;
  SplitContext context_;
  RowPieces<Type> pieces_;
  std::uint32_t queries_[HeadTiles][4][4];
  float sums_[HeadTiles][8][4] = {};  // The current segment's.
  float4 folded_[8 * HeadTiles];
  // Only the threads that compute weights use these two. `segment_.total` covers only the thread's own keys.
  SoftmaxSums segment_;
  SoftmaxSums all_;
};

}  // namespace baton::kernels::cuda
