// Paged GQA on tensor cores.
//
// A query block's rows are its tokens times the query heads that share one KV head, so a page is read once
// for all of them. A thread block has eight warps for 128 rows of a prompt, or one warp for a single token.
// Where that would leave SMs idle, a block takes only a part of the context, as segments.cuh describes.
#include <type_traits>

#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/query_tile.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int prompt_warps = query_block_tokens / tile_rows;

constexpr int gqa_stages = 3;
static_assert(page_tokens == tile_keys);

// How many tiles of rows a query block of up to `block_tokens` tokens needs.
constexpr int tiles_in(const Gqa& op, int block_tokens, int warps) {
  return divide_up(block_tokens * op.group_size, warps * tile_rows);
}

// Numbers a launch's queries by block, token and head. In the main loop, one register then says where a row's
// result goes.
struct QueryNumbers {
  int block_tokens;
  int heads;

  __device__ int of(int block, int token, int head) const {
    return (block * block_tokens + token) * heads + head;
  }

  __device__ std::byte* output(const Gqa& op, int query) const {
    const int token = query / heads;
    return element(op.output, op.blocks[token / block_tokens].first_row + token % block_tokens,
                   query % heads * op.cache.head_width);
  }
};

// The rows that one thread block works on. The grid counts KV heads fastest, then tiles and query blocks.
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
  __device__ int token(int row) const { return min(row, end - 1) / heads_; }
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

// Brings one KV head's pages into shared memory, two pages ahead of their use. A page's id is loaded one
// iteration before its data.
template <Dtype Type, int Width, int Threads>
class PageCopier {
 public:
  // Where several warps read an fp8 page, it is widened once for them all.
  static constexpr bool widens = Type == Dtype::fp8 && Threads > warp_lanes;
  using Stored = StagedPage<Type, Width>;
  using Page = StagedPage<widens ? Dtype::bf16 : Type, Width>;
  static constexpr int shared_bytes = gqa_stages * Stored::bytes + (widens ? 2 * Page::bytes : 0);

  __device__ PageCopier(const PagedKv& cache, int head, const std::int32_t* table, int first, int end)
      : cache_(cache), head_(head), table_(table), end_(end) {
    const int ids[] = {table[first], table[min(first + 1, end - 1)]};
    next_id_ = table[min(first + 2, end - 1)];
    start(first, ids[0]);
    start(first + 1, ids[1]);
  }

  __device__ Page take(int page) {
    finish_copies<gqa_stages - 2>();
    std::byte* widened = dynamic_shared_memory() + gqa_stages * Stored::bytes + page % 2 * Page::bytes;
    if constexpr (widens) staged(page).template widen_own_copies<Threads>(widened);
    __syncthreads();  // This page has arrived, and no warp still reads the page before.
    start(page + 2, next_id_);
    next_id_ = table_[min(page + 3, end_ - 1)];
    return Page(widens ? widened : stage_of(page));
  }

 private:
  __device__ static std::byte* stage_of(int page) {
    return dynamic_shared_memory() + page % gqa_stages * Stored::bytes;
  }
  __device__ static Stored staged(int page) { return Stored(stage_of(page)); }

  __device__ void start(int page, int id) const {
    if (page < end_) staged(page).template start_to_load<Threads>(cache_.block(id, head_));
    group_copies();
  }

  const PagedKv& cache_;
  int head_;
  const std::int32_t* table_;
  int end_;
  int next_id_;
};

// The grid is [rows][worker].
template <Dtype Type, int Width, int Warps>
__global__ void __launch_bounds__(Warps* warp_lanes, 1)
    gqa(const __grid_constant__ Gqa op, QueryNumbers numbers, const __grid_constant__ Split split) {
  await_earlier_kernels();
  const Rows rows(op, Warps * tile_rows, tiles_in(op, numbers.block_tokens, Warps));
  if (rows.first >= rows.end) return;
  // All rows of a query block are split alike.
  const SplitContext context(split, split.workers > 1 ? rows.block.first_position + rows.block.tokens
                                                      : rows.position(rows.end - 1) + 1);
  const int worker = blockIdx.y;
  const int first_page = context.first_tile(worker);
  const int end_page = context.first_tile(worker + 1);
  if (first_page == end_page) return;
  using Source = PageCopier<Type, Width, Warps * warp_lanes>;
  Source pages(op.cache, rows.kv_head, op.pages + rows.block.page_table, first_page, end_page);

  const int warp_row = rows.first + warp_index() * tile_rows;
  QueryTile<Source::Page::dtype, Width> tile(op.scale * op.cache.key_scale(rows.kv_head));
  int queries[2];  // The lane's two queries, or -1 past the end.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = warp_row + lane_index() / 4 + 8 * half;
    queries[half] = row < rows.end ? numbers.of(rows.block_index, rows.token(row), rows.head(row)) : -1;
    tile.load(half, op.queries.row(rows.block.first_row + rows.token(row)) + rows.head(row) * Width,
              rows.position(row));
  }
  const auto move_to_slot = [&](int slot) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own_slot = queries[half] * split.slots + slot;
      if (queries[half] >= 0) {
        tile.store(half, 1, Dtype::f32, reinterpret_cast<std::byte*>(split.sums + own_slot * Width));
        if (lane_index() % 4 == 0) split.softmaxes[own_slot] = tile.softmax(half);
      }
      tile.forget(half);
    }
  };

  const int first_position = rows.position(warp_row);
  const int last_position = warp_row < rows.end ? rows.position(warp_row + tile_rows - 1) : -1;
  int segment_end = context.segment_end(first_page);
#pragma unroll 1
  for (int page = first_page; page < end_page; ++page) {
    const auto staged = pages.take(page);
    const int first_key = page * page_tokens;
    if (first_key + page_tokens - 1 <= first_position && last_position >= 0) {
      tile.template add<false>(staged, first_key, last_position);
    } else if (first_key <= last_position) {
      mark_rare_path();
      tile.template add<true>(staged, first_key, last_position);
    }
    if (page + 1 != segment_end) continue;
    mark_rare_path();
    segment_end = context.segment_end(page + 1);
    tile.end_segment();
    if (worker > 0) move_to_slot(context.slot_of(page));
  }
  if (worker > 0) return;
  if (context.slots() > 1) return move_to_slot(0);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (queries[half] < 0) continue;
    tile.store(half, op.cache.value_scale(rows.kv_head) / tile.softmax(half).total, op.output.dtype,
               numbers.output(op, queries[half]));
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
  const int slots = SplitContext(split, block.first_position + block.tokens).slots();
  if (slots == 1 || token >= block.tokens) return;
  for (int column = blockIdx.y * blockDim.x + threadIdx.x; column < op.queries.width;
       column += gridDim.y * blockDim.x) {
    const int head = column / width;
    SoftmaxSums all;
    const float sum =
        fold_slots(split, numbers.of(block_index, token, head), slots, width, column % width, all);
    const float factor = op.cache.value_scale((head + op.group_offset) / op.group_size) / all.total;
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
Workers workers_for_prompts(const Gqa& op, int tokens) {
  const int busy_blocks = std::max(op.block_count, tiles_in(op, tokens, prompt_warps)) * op.cache.heads;
  return busy_blocks > 64 ? Workers() : Workers{std::min(1024 / busy_blocks, 64), 32};
}

template <Dtype Type, int Width, int Warps>
void launch_blocks(cudaStream_t stream, const Gqa& op, int block_tokens, Workers workers, Scratch scratch) {
  const int tokens = op.block_count * block_tokens;
  const QueryNumbers numbers{block_tokens, op.queries.width / Width};
  const Split split =
      Split::in(scratch, std::size_t{1} * tokens * numbers.heads, Width, workers.count, workers.least_tiles);
  const dim3 blocks(op.block_count * tiles_in(op, block_tokens, Warps) * op.cache.heads, split.workers);
  launch(gqa<Type, Width, Warps>,
         {stream, blocks, Warps * warp_lanes, PageCopier<Type, Width, Warps * warp_lanes>::shared_bytes}, op,
         numbers, split);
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
    launch_blocks<Type, Width, prompt_warps>(stream, prompts, std::min(tokens, query_block_tokens),
                                             workers_for_prompts(prompts, tokens), scratch);
  }
  if (op.single_blocks > 0) {
    Gqa singles = op;
    singles.block_count = op.single_blocks;
    launch_blocks<Type, Width, 1>(stream, singles, 1, workers_for_singles(singles), scratch);
  }
}

template <Dtype Type>
void launch_as(cudaStream_t stream, const Gqa& op, Scratch scratch) {
  if (op.cache.head_width == 64) return launch_as<Type, 64>(stream, op, scratch);
  launch_as<Type, 128>(stream, op, scratch);
}

}  // namespace

bool fits_tensor_cores(const PagedKv& cache) {
  return cache.dtype != Dtype::f32 && (cache.head_width == 64 || cache.head_width == 128);
}

void launch_gqa(cudaStream_t stream, const Gqa& op, Scratch scratch) {
  if (op.cache.heads == 0) return;
  if (op.cache.dtype == Dtype::fp8) return launch_as<Dtype::fp8>(stream, op, scratch);
  launch_as<Dtype::bf16>(stream, op, scratch);
}

}  // namespace baton::kernels::cuda
