// MLA on tensor cores, for bf16 queries and outputs and a bf16 or fp8 cache.
#include "kernels/cuda/mla_block.cuh"

namespace baton::kernels::cuda {
namespace {

constexpr int usual_mla_warps = 8;
constexpr int most_mla_warps = max_mla_width / mla_warp_channels;

// The grid is [token and heads][worker]. The last tokens of a prompt have the most rows, so they go first.
template <Dtype Type, int HeadTiles, int Warps>
__global__ void __launch_bounds__(Warps* warp_lanes, MlaBlock<Type, HeadTiles, Warps>::shares_sm ? 2 : 1)
    mla(const __grid_constant__ Mla op, const __grid_constant__ Split split) {
  using Block = MlaBlock<Type, HeadTiles, Warps>;
  await_earlier_kernels();
  const int groups = divide_up(op.heads(), Block::heads);
  Block(op, split, op.queries.rows - 1 - blockIdx.x / groups, blockIdx.x % groups * Block::heads)
      .run(blockIdx.y);
}

// The grid is [token][heads and channels].
constexpr int mla_fold_threads = 256;

__global__ void merge_mla_splits(Mla op, Split split) {
  await_earlier_kernels();
  const int width = op.cache.format.width;
  const int slots = SplitContext(split, op.rows_of(blockIdx.x)).slots();
  if (slots == 1) return;
  for (int column = blockIdx.y * blockDim.x + threadIdx.x; column < op.queries.width;
       column += gridDim.y * blockDim.x) {
    SoftmaxSums all;
    const float sum =
        fold_slots(split, blockIdx.x * op.heads() + column / width, slots, width, column % width, all);
    store_one(Dtype::bf16, sum * mla_factor(op, column / width, all), element(op.output, blockIdx.x, column));
  }
}

// Splitting pays only while SMs would be idle, or where one context could be far longer than the others.
Split mla_split(const Mla& op, int blocks, Scratch scratch) {
  const int least_tiles = blocks <= 32 ? first_segment_tiles : blocks < 128 ? 2 * first_segment_tiles : 32;
  int workers = std::min(2048 / blocks, 64);
  if (op.cache.block_tokens == 0 || op.picks != nullptr) {
    const int most_rows = op.cache.window + (op.picks != nullptr ? op.top_k : 0);
    workers = std::min(workers, divide_up(most_rows, least_tiles * tile_keys));
  }
  return Split::in(scratch, std::size_t{1} * op.queries.rows * op.heads(), op.cache.format.width, workers,
                   least_tiles);
}

template <Dtype Type, int HeadTiles, int Warps>
void launch_mla_blocks(cudaStream_t stream, const Mla& op, Scratch scratch) {
  using Block = MlaBlock<Type, HeadTiles, Warps>;
  const int blocks = op.queries.rows * divide_up(op.heads(), Block::heads);
  const Split split = mla_split(op, blocks, scratch);
  launch(mla<Type, HeadTiles, Warps>,
         {stream, dim3(blocks, split.workers), Warps * warp_lanes, sizeof(typename Block::Shared)}, op,
         split);
  if (split.workers == 1) return;
  const int parts = std::min(divide_up(op.queries.width, mla_fold_threads), divide_up(2048, op.queries.rows));
  launch(merge_mla_splits, {stream, dim3(op.queries.rows, parts), mla_fold_threads}, op, split);
}

// The shape of a thread block decides the order of some sums, so the shape depends on the model and never on
// the batch.
template <Dtype Type>
void launch_mla_as(cudaStream_t stream, const Mla& op, Scratch scratch) {
  if (op.cache.format.width > usual_mla_warps * mla_warp_channels)
    return launch_mla_blocks<Type, 1, most_mla_warps>(stream, op, scratch);
  // With 32 heads a block reads and widens each row half as often.
  if (op.heads() > 16) return launch_mla_blocks<Type, 2, usual_mla_warps>(stream, op, scratch);
  launch_mla_blocks<Type, 1, usual_mla_warps>(stream, op, scratch);
}

}  // namespace

void launch_mla(cudaStream_t stream, const Mla& op, Scratch scratch) {
  if (op.heads() == 0) return;
  if (op.cache.format.dtype == Dtype::fp8) return launch_mla_as<Dtype::fp8>(stream, op, scratch);
  launch_mla_as<Dtype::bf16>(stream, op, scratch);
}

}  // namespace baton::kernels::cuda
