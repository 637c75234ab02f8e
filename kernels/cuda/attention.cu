// Paged attention on tensor cores.
//
// A query block's rows are its tokens times the query heads that share one KV head, so a page is read once
// for all of them. For prompts, eight warps take 128 rows through the whole context. For single tokens, one
// warp takes a part of the context, and a second kernel merges the parts.
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/query_tile.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int prompt_warps = query_block_tokens / tile_rows;

// How contexts are split. It depends on the batch and not on their lengths, so that a graph can hold it.
struct Split {
  int parts = 1;
  int least_pages = 1;
  float* outputs = nullptr;     // [block][query head][part][head_width]
  float* log_totals = nullptr;  // [block][query head][part]

  __device__ int pages_per_part(int pages) const { return max(least_pages, divide_up(pages, parts)); }
};

// The rows that one thread block works on. The grid counts KV heads fastest, then tiles, parts and query
// blocks.
class Rows {
 public:
  __device__ Rows(const Attention& op, int rows_per_tile, int tiles, int parts) {
    // A prompt's last rows see the most keys, so they go first.
    int index = gridDim.x - 1 - blockIdx.x;
    kv_head = take(index, op.cache.heads);
    first = take(index, tiles) * rows_per_tile;
    part = take(index, parts);
    block_index = index;
    block = op.blocks[index];

    const int group_start = kv_head * op.group_size - op.group_offset;
    first_head_ = max(0, group_start);
    heads_ = min(op.queries.width / op.cache.head_width, group_start + op.group_size) - first_head_;
    end = min(first + rows_per_tile, block.tokens * heads_);
  }

  // Rows past the end repeat the last.
  __device__ int token(int row) const { return min(row, end - 1) / heads_; }
  __device__ int head(int row) const { return first_head_ + min(row, end - 1) % heads_; }
  __device__ int position(int row) const { return block.first_position + token(row); }

  QueryBlock block;
  int block_index;
  int kv_head;
  int part;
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

// Shows the pages to each warp's tile, loading the next while it works on one.
template <int Warps, class Tile>
__device__ void visit_pages(const Attention& op, const Rows& rows, int first_page, int end_page, Tile& tile) {
  using Page = typename Tile::Page;
  const std::int32_t* table = op.pages + rows.block.page_table;
  const auto staged = [](int page) { return Page(dynamic_shared_memory() + (page & 1) * Page::bytes); };
  const auto start_to_load = [&](int page, int id) {
    staged(page).template start_to_load<Warps * warp_lanes>(op.cache.block(id, rows.kv_head));
  };
  const int own_row = rows.first + warp_index() * tile_rows;
  const int first_position = rows.position(own_row);
  const int last_position = own_row < rows.end ? rows.position(own_row + tile_rows - 1) : -1;

  start_to_load(first_page, table[first_page]);
  for (int page = first_page; page < end_page; ++page) {
    const int next_id = table[min(page + 1, end_page - 1)];
    finish_copies();
    __syncthreads();  // This page is whole, and nobody still reads the one before.
    if (page + 1 < end_page) start_to_load(page + 1, next_id);
    const int first_key = page * page_tokens;
    if (first_key > last_position) continue;
    if (first_key + page_tokens - 1 <= first_position) {
      tile.template add<false>(staged(page), first_key, last_position);
    } else {
      tile.template add<true>(staged(page), first_key, last_position);
    }
  }
}

template <Dtype Type, int Width, int Warps>
__global__ void __launch_bounds__(Warps* warp_lanes, 1) attend(Attention op, int tiles, Split split) {
  const Rows rows(op, Warps * tile_rows, tiles, split.parts);
  if (rows.first >= rows.end) return;
  const int pages = rows.position(rows.end - 1) / page_tokens + 1;
  const int first_page = rows.part * split.pages_per_part(pages);
  if (first_page >= pages) return;

  const int own_row = rows.first + warp_index() * tile_rows + lane_index() / 4;
  QueryTile<Type, Width> tile(op.scale * op.cache.key_scale(rows.kv_head));
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = own_row + 8 * half;
    tile.load(half, op.queries.row(rows.block.first_row + rows.token(row)) + rows.head(row) * Width,
              rows.position(row));
  }
  visit_pages<Warps>(op, rows, first_page, min(pages, first_page + split.pages_per_part(pages)), tile);
  tile.finish();
  const float value_scale = op.cache.value_scale(rows.kv_head);

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = own_row + 8 * half;
    if (row >= rows.end) continue;
    if (split.parts == 1) {
      tile.store(half, value_scale, op.output.dtype,
                 element(op.output, rows.block.first_row + rows.token(row), rows.head(row) * Width));
    } else {
      const int part =
          (rows.block_index * (op.queries.width / Width) + rows.head(row)) * split.parts + rows.part;
      tile.store(half, value_scale, Dtype::f32, reinterpret_cast<std::byte*>(split.outputs + part * Width));
      if (lane_index() % 4 == 0) split.log_totals[part] = tile.log_total(half);
    }
  }
}

// The grid is [block][query head], with a thread for each channel.
__global__ void merge_parts(Attention op, Split split) {
  const QueryBlock block = op.blocks[blockIdx.x];
  const int pages = block.first_position / page_tokens + 1;
  const int parts = divide_up(pages, split.pages_per_part(pages));
  const int first = (blockIdx.x * gridDim.y + blockIdx.y) * split.parts;

  float highest = -INFINITY;
  for (int part = first + lane_index(); part < first + parts; part += warp_lanes) {
    highest = fmaxf(highest, split.log_totals[part]);
  }
  highest = warp_reduce<Max>(highest);
  float total = 0;
  float sum = 0;
#pragma unroll 8
  for (int part = first; part < first + parts; ++part) {
    const float weight = fast_exp2(split.log_totals[part] - highest);
    total += weight;
    sum += weight * split.outputs[part * blockDim.x + threadIdx.x];
  }
  store_one(op.output.dtype, sum / total,
            element(op.output, block.first_row, blockIdx.y * blockDim.x + threadIdx.x));
}

Split split_for(const Attention& op, Scratch scratch) {
  // An H100 holds 800 of these warps. With ten times as many, one long context among short ones is still
  // shared out.
  constexpr int wanted_warps = 8192;
  const int contexts = op.single_blocks * op.cache.heads;
  const std::size_t rows =
      static_cast<std::size_t>(op.single_blocks) * (op.queries.width / op.cache.head_width);
  const std::size_t room = scratch.size() / (rows * (op.cache.head_width + 1) * sizeof(float));
  const int parts =
      static_cast<int>(std::clamp<std::size_t>(room, 1, std::clamp(wanted_warps / contexts, 4, 64)));
  auto* outputs = reinterpret_cast<float*>(scratch.data());
  // A part costs about a page's time to start. That is worth it only while SMs would otherwise be idle.
  return {.parts = parts,
          .least_pages = std::clamp(contexts / 32, 1, 8),
          .outputs = outputs,
          .log_totals = parts == 1 ? nullptr : outputs + rows * parts * op.cache.head_width};
}

template <Dtype Type, int Width, int Warps>
void launch_blocks(cudaStream_t stream, const Attention& op, int block_tokens, const Split& split) {
  const int tiles = divide_up(block_tokens * op.group_size, Warps * tile_rows);
  const dim3 blocks(op.block_count * split.parts * tiles * op.cache.heads);
  launch(attend<Type, Width, Warps>, {stream, blocks, Warps * warp_lanes, 2 * StagedPage<Type, Width>::bytes},
         op, tiles, split);
}

template <Dtype Type, int Width>
void launch_as(cudaStream_t stream, const Attention& op, Scratch scratch) {
  Attention prompts = op;
  prompts.blocks += op.single_blocks;
  prompts.block_count -= op.single_blocks;
  launch_blocks<Type, Width, prompt_warps>(stream, prompts, query_block_tokens, Split());
  if (op.single_blocks == 0) return;

  Attention singles = op;
  singles.block_count = op.single_blocks;
  const Split split = split_for(op, scratch);
  launch_blocks<Type, Width, 1>(stream, singles, 1, split);
  if (split.parts > 1)
    launch(merge_parts, {stream, dim3(op.single_blocks, op.queries.width / Width), Width}, singles, split);
}

template <Dtype Type>
void launch_as(cudaStream_t stream, const Attention& op, Scratch scratch) {
  if (op.cache.head_width == 64) return launch_as<Type, 64>(stream, op, scratch);
  launch_as<Type, 128>(stream, op, scratch);
}

}  // namespace

bool fits_tensor_cores(const PagedKv& cache) {
  return cache.dtype != Dtype::f32 && (cache.head_width == 64 || cache.head_width == 128);
}

void launch_attention(cudaStream_t stream, const Attention& op, Scratch scratch) {
  if (op.cache.heads == 0) return;
  if (op.cache.dtype == Dtype::fp8) return launch_as<Dtype::fp8>(stream, op, scratch);
  launch_as<Dtype::bf16>(stream, op, scratch);
}

}  // namespace baton::kernels::cuda
