// GQA's pipeline, which brings one KV head's pages into shared memory ahead of their use.
#pragma once

#include "kernels/cuda/staged_page.cuh"
#include "kernels/ops/gqa.hpp"

namespace baton::kernels::cuda {

// A piece is what one stage of the pipeline holds. That is a whole page, unless three pages would not fit in
// the `Room` bytes that the copier has. A wide head's keys and values are therefore pieces of their own.
//
// With `Widens`, an fp8 piece is widened to bf16 once for all the warps that read it.
template <Dtype Type, int Width, int Threads, bool Widens, int Room>
class PageCopier {
  static constexpr int page_pieces = Width > 128 ? 2 : 1;
  static constexpr int piece_bytes = 2 / page_pieces * PageReader<Type, Width>::matrix_bytes;
  static constexpr int widened_bytes = Widens ? 2 * piece_bytes : 0;
  // A thread widens only what it has copied, so it can refill that stage at once. Any other stage is in use
  // until the next barrier.
  static constexpr int stages_in_use = Widens ? 0 : 1;
  static constexpr int ahead =
      std::min(page_pieces + 1, (Room - 2 * widened_bytes) / piece_bytes - stages_in_use);
  static constexpr int stages = ahead + stages_in_use;
  static_assert(ahead > 0);

 public:
  using Reader = PageReader<Widens ? Dtype::bf16 : Type, Width>;
  static constexpr int shared_bytes = stages * piece_bytes + 2 * widened_bytes;

  // All threads of the block call each method. They take the pages from `first` to `end` in order, and of
  // each page the keys before the values.
  __device__ PageCopier(const Gqa& op, int block, int head, int first, int end)
      : op_(op), block_(block), head_(head), end_(end) {
    find_pages(first);
#pragma unroll
    for (int piece = 0; piece < ahead; ++piece) {
      const int page = first + piece / page_pieces;
      start(page, piece % page_pieces, page > first);
    }
  }

  __device__ const std::byte* take_keys(int page) {
    return take(page, 0);
  }
  __device__ const std::byte* take_values(int page) {
    return page_pieces == 2 ? take(page, 1) : readable(page) + Reader::matrix_bytes;
  }

 private:
  __device__ static std::byte* stage_of(unsigned piece) {
    return dynamic_shared_memory() + piece % stages * piece_bytes;
  }
  __device__ static std::byte* readable(unsigned piece) {
    return Widens ? dynamic_shared_memory() + stages * piece_bytes + piece % 2 * widened_bytes
                  : stage_of(piece);
  }

  __device__ const std::byte* take(int page, int part) {
    const int piece = page * page_pieces + part;
    finish_copies<ahead - 1>();
    if constexpr (Widens) widen_own_copies<piece_bytes, Threads>(stage_of(piece), readable(piece));
    __syncthreads();  // This piece has arrived, and no warp still reads the piece before.
    start(page + (part + ahead) / page_pieces, (part + ahead) % page_pieces, true);
    return readable(piece);
  }

  // Finding a page takes up to three dependent loads, so each lane finds one of a run of 32 pages.
  __device__ void find_pages(int first) {
    mark_rare_path();
    const int page = max(first, first / warp_lanes * warp_lanes + lane_index());
    if (page < end_)
      own_page_ = reinterpret_cast<std::uint64_t>(op_.block_of(op_.blocks[block_], page, head_));
  }

  __device__ void start(int page, int part, bool is_later_page) {
    if (is_later_page && part == 0 && page % warp_lanes == 0) find_pages(page);
    const auto* source = reinterpret_cast<const std::byte*>(__shfl_sync(all_lanes, own_page_, page));
    if (page < end_)
      start_to_stage<piece_bytes, Threads>(stage_of(page * page_pieces + part), source + part * piece_bytes);
    group_copies();
  }

  const Gqa& op_;
  int block_;
  int head_;
  int end_;
  std::uint64_t own_page_ = 0;  // Its address.
};

}  // namespace baton::kernels::cuda
