// Paged GQA on tensor cores.
//
// A query block's rows are its tokens times the query heads that share one KV head, so a page is read once
// for all of them. A warp takes 16 rows and up to 128 channels, so several warps share a wider head. A thread
// block has eight warps for a prompt, or the warps of 16 rows for a single token. Where that would leave SMs
// idle, a block takes only a part of the context, as segments.cuh describes.
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/page_copier.cuh"
#include "kernels/cuda/query_tile.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int prompt_warps = query_block_tokens / tile_rows;
// A lane then has 160 registers of queries and sums.
constexpr int most_warp_channels = 128;
static_assert(page_tokens == tile_keys);

// How many tiles of rows a query block of up to `block_tokens` tokens needs.
constexpr int tiles_in(const Gqa& op, int block_tokens, int rows_per_tile) {
  return divide_up(block_tokens * op.group_size, rows_per_tile);
}

// Numbers a launch's queries by block, token and head. In the main loop, one register then says where a row's
// result goes.
struct QueryNumbers {
  int block_tokens;
  int heads;

  __device__ int of(int block, int token, int head) const {
    return (block * block_tokens + token) * heads + head;
  }

  __device__ std::byte* output(const Gqa& op, int query, int channel) const {
    const int token = query / heads;
    return element(op.output, op.blocks[token / block_tokens].first_row + token % block_tokens,
                   query % heads * op.cache.head_width + channel);
  }
};

// The rows that one thread block works on. The grid counts KV heads fastest, then tiles and query blocks.
template <bool ForPrompts>
class Rows {
 public:
  __device__ Rows(const Gqa& op, int rows_per_tile, int tiles) {
    // A prompt's last rows see the most keys, so they go first.
    int index = gridDim.x - 1 - blockIdx.x;
    kv_head = take(index, op.cache.heads);
    first = take(index, tiles) * rows_per_tile;
    block_index = index;
    block = op.blocks[index];

    const int group_start = kv_head * op.group_size - op.group_offset;
    first_head_ = max(0, group_start);
    heads_ = min(op.queries.width / op.cache.head_width, group_start + op.group_size) - first_head_;
    end = min(first + rows_per_tile, block.tokens * heads_);
  }

  // Rows past the end repeat the last row.
  __device__ int token(int row) const { return ForPrompts ? min(row, end - 1) / heads_ : 0; }
  __device__ int head(int row) const { return first_head_ + min(row, end - 1) % heads_; }
  __device__ int position(int row) const { return block.first_position + token(row); }

  QueryBlock block;
  int block_index;
  int kv_head;
  int first;
  int end;

 private:
  __device__ static int take(int& index, int count) {
    const int digit = index % count;
    index /= count;
    return digit;
  }

  int first_head_;
  int heads_;
};

// How a thread block shares out its work and its shared memory.
template <Dtype Type, int Width, bool ForPrompts>
struct GqaShape {
  static constexpr int warp_channels = std::min(Width, most_warp_channels);
  static constexpr int head_warps = Width / warp_channels;
  static constexpr int warps = ForPrompts ? prompt_warps : head_warps;
  static constexpr int threads = warps * warp_lanes;
  static constexpr int rows = warps / head_warps * tile_rows;

  using Shares = ScoreShares<head_warps, warps>;
  static constexpr int share_bytes = head_warps > 1 ? sizeof(Shares) : 0;
  using Copier =
      PageCopier<Type, Width, threads, Type == Dtype::fp8 && ForPrompts, most_shared_bytes - share_bytes>;
  using Tile = QueryTile<typename Copier::Reader, warp_channels>;
  static constexpr int shared_bytes = Copier::shared_bytes + share_bytes;

  __device__ static int first_row() { return ForPrompts ? warp_index() / head_warps * tile_rows : 0; }
  __device__ static int first_channel() { return warp_index() % head_warps * warp_channels; }
  __device__ static Shares& shares() { return at<Shares>(dynamic_shared_memory() + Copier::shared_bytes); }
};

// The keys that the queries from `first_position` to `last_position` see.
__device__ SplitContext context_of(const Gqa& op, const Split& split, int first_position, int last_position) {
  const KvWindow& window = op.cache.window;
  return {split, last_position + 1, {window.tokens > 0, window.first_visible(first_position) / tile_keys}};
}

__device__ SplitContext context_of(const Gqa& op, const Split& split, const QueryBlock& block) {
  return context_of(op, split, block.first_position, block.first_position + block.tokens - 1);
}

// The final factor for a head's folded sums: the softmax's normalization, with the attention sink.
__device__ float gqa_factor(const Gqa& op, int head, int kv_head, SoftmaxSums all) {
  const float kept = op.sinks != nullptr ? fold_sink(all, op.sinks[head]) : 1;
  return op.cache.value_scale(kv_head) * kept / all.total;
}

// Adds a page to a warp's rows, which lie from `first_position` to `last_position`. A warp with no rows has
// -1 for both.
template <class Shape>
__device__ void add_page(const KvWindow& window, typename Shape::Copier& pages, typename Shape::Tile& tile,
                         int page, int first_position, int last_position) {
  const int first_key = page * page_tokens;
  const int last_key = first_key + page_tokens - 1;
  const bool is_seen = first_key <= last_position && last_key >= window.first_visible(first_position);
  const std::byte* keys = pages.take_keys(page);
  Scores scores = {};
  if (is_seen) {
    tile.score(keys, scores);
    if constexpr (Shape::head_warps > 1) Shape::shares().put(scores);
  }
  // For a wide head, this has the barrier that the shares need.
  const std::byte* values = pages.take_values(page);
  if (!is_seen) return;
  if constexpr (Shape::head_warps > 1) Shape::shares().add_up(scores);
  if (last_key <= first_position && first_key >= window.first_visible(last_position))
    return tile.template add<false>(values, scores, first_key, last_position, window.tokens);
  mark_rare_path();
  tile.template add<true>(values, scores, first_key, last_position, window.tokens);
}

// The grid is [rows][worker].
template <Dtype Type, int Width, bool ForPrompts>
__global__ void __launch_bounds__(GqaShape<Type, Width, ForPrompts>::threads, 1)
    gqa(const __grid_constant__ Gqa op, QueryNumbers numbers, const __grid_constant__ Split split) {
  using Shape = GqaShape<Type, Width, ForPrompts>;
  await_earlier_kernels();
  const Rows<ForPrompts> rows(op, Shape::rows, tiles_in(op, numbers.block_tokens, Shape::rows));
  if (rows.first >= rows.end) return;
  // All rows of a query block are split alike.
  const SplitContext context =
      split.workers > 1 ? context_of(op, split, rows.block)
                        : context_of(op, split, rows.position(rows.first), rows.position(rows.end - 1));
  const int worker = blockIdx.y;
  const int first_page = context.first_tile(worker);
  const int end_page = context.first_tile(worker + 1);
  if (first_page == end_page) return;
  typename Shape::Copier pages(op, rows.block_index, rows.kv_head, first_page, end_page);

  const int warp_row = rows.first + Shape::first_row();
  typename Shape::Tile tile(Shape::first_channel(), op.scale * op.cache.key_scale(rows.kv_head));
  int queries[2];  // The lane's two queries, or -1 past the end.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = warp_row + lane_index() / 4 + 8 * half;
    queries[half] = row < rows.end ? numbers.of(rows.block_index, rows.token(row), rows.head(row)) : -1;
    const float* query = op.queries.row(rows.block.first_row + rows.token(row)) + rows.head(row) * Width;
    tile.load(half, query + Shape::first_channel(), rows.position(row));
  }

  // The shuffle shows the compiler that a warp's lanes agree, so the main loop needs no code to rejoin them.
  const auto of_warp = [&](int row) {
    return __shfl_sync(all_lanes, warp_row < rows.end ? rows.position(row) : -1, 0);
  };
  const int first_position = of_warp(warp_row);
  const int last_position = of_warp(warp_row + tile_rows - 1);
  // The main loop has no registers to spare for the whole context.
  const Segments segments{op.cache.window.tokens > 0};
  int segment_end = context.segment_end(first_page);
  int slot = context.slots() > 1 ? context.slot_of(first_page) : -1;
  const auto move_to_slot = [&] {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own_slot = queries[half] * split.slots + slot;
      if (queries[half] >= 0) {
        float* sums = split.sums + own_slot * Width + Shape::first_channel();
        tile.store(half, 1, Dtype::f32, reinterpret_cast<std::byte*>(sums));
        if (lane_index() % 4 == 0 && Shape::first_channel() == 0)
          split.softmaxes[own_slot] = tile.softmax(half);
      }
      tile.forget(half);
    }
    ++slot;
  };

#pragma unroll 1
  for (int page = first_page; page < end_page; ++page) {
    add_page<Shape>(op.cache.window, pages, tile, page, first_position, last_position);
    if (page + 1 != segment_end) continue;
    mark_rare_path();
    segment_end = min(end_page, segments.end_of(page + 1));
    tile.end_segment();
    if (worker > 0) move_to_slot();
  }
  if (worker > 0) return;
  if (slot == 0) return move_to_slot();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (queries[half] < 0) continue;
    tile.store(half, gqa_factor(op, queries[half] % numbers.heads, rows.kv_head, tile.softmax(half)),
               op.output.dtype, numbers.output(op, queries[half], Shape::first_channel()));
  }
}

// The grid is [block and token][heads and channels].
constexpr int gqa_fold_threads = 128;

__global__ void merge_gqa_splits(Gqa op, QueryNumbers numbers, Split split) {
  await_earlier_kernels();
  const int block_index = blockIdx.x / numbers.block_tokens;
  const int token = blockIdx.x % numbers.block_tokens;
  const QueryBlock block = op.blocks[block_index];
  const int width = op.cache.head_width;
  const int slots = context_of(op, split, block).slots();
  if (slots == 1 || token >= block.tokens) return;
  for (int column = blockIdx.y * blockDim.x + threadIdx.x; column < op.queries.width;
       column += gridDim.y * blockDim.x) {
    const int head = column / width;
    SoftmaxSums all;
    const float sum =
        fold_slots(split, numbers.of(block_index, token, head), slots, width, column % width, all);
    const float factor = gqa_factor(op, head, (head + op.group_offset) / op.group_size, all);
    store_one(op.output.dtype, sum * factor, element(op.output, block.first_row + token, column));
  }
}

struct Workers {
  int count = 1;
  int least_tiles = 1;
};

// Split-KV for decode. An H100 holds 528 of these warps. Launching many more than that lets one long context
// among short ones still be shared out. Starting a warp costs about as much as reading a page, so short parts
// pay only while SMs would be idle.
Workers workers_for_singles(const Gqa& op) {
  const int contexts = op.block_count * op.cache.heads;
  return {std::clamp(8192 / contexts, 4, 64), std::clamp(contexts / 32, first_segment_tiles, 64)};
}

// A few new tokens after a long cached prefix, such as a chat's next turn, fill few of an H100's 132 SMs. A
// slot of 128 rows is as large as four pages, so only long parts pay.
Workers workers_for_prompts(const Gqa& op, int tokens, int rows_per_tile) {
  const int busy_blocks = std::max(op.block_count, tiles_in(op, tokens, rows_per_tile)) * op.cache.heads;
  return busy_blocks > 64 ? Workers() : Workers{std::min(1024 / busy_blocks, 64), 32};
}

// A window bounds the context, and so the workers that can have a part of it. Its first segment may start
// with tiles that the window has left.
Workers within_window(const KvWindow& window, int block_tokens, Workers workers) {
  if (window.tokens == 0) return workers;
  const int tiles = ring_blocks_for(window.tokens + block_tokens - 1) + first_segment_tiles - 1;
  return {std::min(workers.count, divide_up(tiles, workers.least_tiles)), workers.least_tiles};
}

template <Dtype Type, int Width, bool ForPrompts>
void launch_blocks(cudaStream_t stream, const Gqa& op, int block_tokens, Workers wanted, Scratch scratch) {
  using Shape = GqaShape<Type, Width, ForPrompts>;
  const int tokens = op.block_count * block_tokens;
  const QueryNumbers numbers{block_tokens, op.queries.width / Width};
  const Workers workers = within_window(op.cache.window, block_tokens, wanted);
  const Split split =
      Split::in(scratch, std::size_t{1} * tokens * numbers.heads, Width, workers.count, workers.least_tiles);
  const dim3 blocks(op.block_count * tiles_in(op, block_tokens, Shape::rows) * op.cache.heads, split.workers);
  launch(gqa<Type, Width, ForPrompts>, {stream, blocks, Shape::threads, Shape::shared_bytes}, op, numbers,
         split);
  if (split.workers == 1) return;
  const int parts = std::min(divide_up(op.queries.width, gqa_fold_threads), divide_up(2048, tokens));
  launch(merge_gqa_splits, {stream, dim3(tokens, parts), gqa_fold_threads}, op, numbers, split);
}

template <Dtype Type, int Width>
void launch_as(cudaStream_t stream, const Gqa& op, Scratch scratch) {
  if (op.block_count > op.single_blocks) {
    Gqa prompts = op;
    prompts.blocks += op.single_blocks;
    prompts.block_count -= op.single_blocks;
    const int tokens = op.queries.rows - op.single_blocks;
    launch_blocks<Type, Width, true>(stream, prompts, std::min(tokens, query_block_tokens),
                                     workers_for_prompts(prompts, tokens, GqaShape<Type, Width, true>::rows),
                                     scratch);
  }
  if (op.single_blocks > 0) {
    Gqa singles = op;
    singles.block_count = op.single_blocks;
    launch_blocks<Type, Width, false>(stream, singles, 1, workers_for_singles(singles), scratch);
  }
}

template <Dtype Type>
void launch_as(cudaStream_t stream, const Gqa& op, Scratch scratch) {
  if (op.cache.head_width == 64) return launch_as<Type, 64>(stream, op, scratch);
  if (op.cache.head_width == 128) return launch_as<Type, 128>(stream, op, scratch);
  if (op.cache.head_width == 256) return launch_as<Type, 256>(stream, op, scratch);
  launch_as<Type, 512>(stream, op, scratch);
}

}  // namespace

bool fits_tensor_cores(const PagedKv& cache) {
  const int width = cache.head_width;
  return cache.dtype != Dtype::f32 && (width == 64 || width == 128 || width == 256 || width == 512);
}

void launch_gqa(cudaStream_t stream, const Gqa& op, Scratch scratch) {
  if (op.cache.heads == 0) return;
  if (op.cache.dtype == Dtype::fp8) return launch_as<Dtype::fp8>(stream, op, scratch);
  launch_as<Dtype::bf16>(stream, op, scratch);
}

}  // namespace baton::kernels::cuda
