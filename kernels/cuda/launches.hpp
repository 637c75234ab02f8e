// The CUDA kernels' launch functions. Each queues the kernels of one operation, and kernels/ops/ defines what
// the operations compute.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "kernels/cuda/runtime.hpp"
#include "kernels/ops/activation.hpp"
#include "kernels/ops/delta_net.hpp"
#include "kernels/ops/gqa.hpp"
#include "kernels/ops/hyper_connections.hpp"
#include "kernels/ops/logits_processors.hpp"
#include "kernels/ops/mla.hpp"
#include "kernels/ops/moe.hpp"
#include "kernels/ops/overflow.hpp"

namespace baton::kernels::cuda {

// Device memory that one operation at a time may use as it likes.
using Scratch = std::span<std::byte>;

// ---- rows.cu

void launch_embed(cudaStream_t stream, const Embed& op);
void launch_rope_table(cudaStream_t stream, const RopeTable& op);
void launch_copy_rows(cudaStream_t stream, const CopyRows& op);
void launch_add_norm(cudaStream_t stream, const AddNorm& op);
void launch_activate(cudaStream_t stream, const Activate& op);
void launch_mark_overflows(cudaStream_t stream, const MarkOverflows& op);

// ---- weight_layout.cu. weight_tiles.cuh describes the tiles.

inline constexpr int tile_columns = 64;

constexpr int tile_bytes(Dtype dtype) {
  return static_cast<int>(bytes_of(dtype, std::size_t{panel_rows} * tile_columns));
}

// In shared memory. Except in the rowwise types, a tile's scales are as large in global memory.
constexpr int tile_scale_bytes(Dtype dtype) {
  if (dtype == Dtype::nvfp4) return tile_columns / nvfp4_columns * panel_rows;
  const ScaleGroups fullest{.has_f32_scales = is_rowwise(dtype),
                            .has_zero_points = is_rowwise_integer(dtype)};
  return static_cast<int>(fullest.panel_bytes(dtype, tile_columns));
}

// nvfp4's global scale follows the other scales of its panel, and is padded to keep their alignment.
inline constexpr int global_scale_bytes = 8;

// The size of a panel's scales in global memory.
constexpr std::size_t panel_scale_bytes(MatrixType type, int columns) {
  if (is_rowwise(type.dtype)) return type.groups.panel_bytes(type.dtype, columns);
  return divide_up(columns, tile_columns) * tile_scale_bytes(type.dtype) +
         (type.dtype == Dtype::nvfp4 ? global_scale_bytes : 0);
}

// Writes a quantized matrix as tiles, and any other matrix row by row in `dtype`.
void launch_lay_out(cudaStream_t stream, const Matrix& packed, Dtype dtype, std::byte* values,
                    std::byte* scales);

// ---- gemm.cu and scalar_gemm.cu

// The tokens that one block multiplies by one group of the weights' rows.
struct TokenTile {
  std::int32_t group = 0;
  std::int32_t first = 0;
  std::int32_t count = 0;
};

// The tokens of a MoE's GEMM, which only the device knows. Each expert is a group.
struct ExpertTokens {
  const TokenTile* tiles = nullptr;  // The last tiles may be empty.
  int tile_count = 0;
  const std::int32_t* choices = nullptr;  // Sorted by expert. A choice's number is its row of the output.
  int choices_per_input = 1;
};

// The workspace of split-K, where the blocks that share a tile leave their partial sums. It holds one tile
// for each SM.
struct SplitK {
  static constexpr int most_slices = 8;
  static constexpr int tile_sums = 32 * 32;

  float* sums = nullptr;              // [tile][slice][token][row]
  std::uint32_t* arrivals = nullptr;  // [tile]
};

// What one launch multiplies: a few GEMMs with the same types and number of tokens, or one grouped GEMM.
struct Gemms {
  static constexpr int most = 3;

  Gemm ops[most];
  int group_rows[most] = {};
  int slice_columns[most] = {};  // From slice_columns_of(), or 0 for a row that is summed in one piece.
  int count = 0;
  int groups = 1;
  int input_step = 0;
  int output_step = 0;
  ExpertTokens experts;
  float* marks = nullptr;  // As in MarkOverflows.
  SplitK split;            // If unset, one block takes a tile's slices one after another.

  constexpr void add(const Gemm& op) {
    group_rows[count] = op.weights.rows / groups;
    ops[count++] = op;
  }

  constexpr int slices(int index) const {
    return slice_columns[index] == 0 ? 1 : divide_up(ops[index].weights.columns, slice_columns[index]);
  }

  constexpr int most_slices() const {
    int slices_so_far = 1;
    for (int index = 0; index < count; ++index) slices_so_far = std::max(slices_so_far, slices(index));
    return slices_so_far;
  }

  constexpr int row_tiles(int tile_rows) const {
    int tiles = 0;
    for (int index = 0; index < count; ++index) tiles += divide_up(group_rows[index], tile_rows);
    return experts.tiles != nullptr ? tiles : tiles * groups;
  }

  constexpr int token_tiles(int tile_tokens) const {
    return experts.tiles != nullptr ? experts.tile_count : divide_up(ops[0].input.rows, tile_tokens);
  }
};

// The weight rows and the tokens that one thread block takes.
struct GemmTiling {
  int rows;
  int tokens;
};

// Split-K: a matrix with few rows is summed in slices of this many columns, so that a few tokens can still
// occupy every SM. Other matrices get 0. The slices decide the bits, so they depend only on the matrix and
// never on the batch.
int slice_columns_of(const Matrix& weights);
// The fastest tiling for these GEMMs. Set their `slice_columns` first.
GemmTiling gemm_tiling(const Gemms& gemms, int multiprocessors);
// The fastest tiling for a MoE whose experts each get about `tokens` tokens, and together have `rows` rows.
GemmTiling expert_tiling(Dtype gate_up, Dtype down, int tokens, int rows, int multiprocessors);
// The input is of the weights' 16-bit type, or bf16 for quantized weights.
void launch_gemms(cudaStream_t stream, const Gemms& gemms, GemmTiling tiling);

inline constexpr GemmTiling scalar_tiling{32, 32};
void launch_scalar_gemms(cudaStream_t stream, const Gemms& gemms);

// ---- gemm_epilogue.cu

void launch_add_bias(cudaStream_t stream, const Gemm& op);
// `sums` has a column for each of the weights' rows.
void launch_swiglu(cudaStream_t stream, const Gemm& op, const Activations& sums);
// Sets `differs` to 1 unless the tables are equal in their first columns.
void launch_compare(cudaStream_t stream, const Activations& left, const Activations& right, int columns,
                    std::uint64_t* differs);

// ---- moe.cu

void launch_route(cudaStream_t stream, const Route& op);
// Groups the choices by expert. The returned tiles are in the scratch memory.
ExpertTokens launch_group_choices(cudaStream_t stream, const Moe& op, int tile_tokens, Scratch scratch);
void launch_add_results(cudaStream_t stream, const Moe& op);

// ---- mla_cache.cu, compressor.cu and indexer.cu

// One run of the indexer's tokens, whose scores fit in the scratch memory.
struct IndexTurn {
  int first_token;
  int tokens;
  float* scores;

  constexpr float* scores_of(const IndexerTopK& op, int index) const {
    return scores + static_cast<std::ptrdiff_t>(index) * op.most_keys;
  }
};

void launch_rope_heads(cudaStream_t stream, const RopeHeads& op);
void launch_store_rows(cudaStream_t stream, const StoreRows& op);
void launch_store_keys(cudaStream_t stream, const StoreKeys& op);
void launch_compress(cudaStream_t stream, const Compress& op);
void launch_indexer_top_k(cudaStream_t stream, const IndexerTopK& op, Scratch scratch);

// ---- mla.cu and scalar_mla.cu

void launch_mla(cudaStream_t stream, const Mla& op, Scratch scratch);
void launch_scalar_mla(cudaStream_t stream, const Mla& op);

// ---- hyper_connections.cu

void launch_merge_hc_streams(cudaStream_t stream, const MergeHcStreams& op);
void launch_update_hc_streams(cudaStream_t stream, const UpdateHcStreams& op);
void launch_advance_hc_streams(cudaStream_t stream, const AdvanceHcStreams& op, Scratch scratch);

// ---- gqa_cache.cu, gqa.cu and scalar_gqa.cu

void launch_rope_and_store(cudaStream_t stream, const RopeAndStore& op);
void launch_advance_window(cudaStream_t stream, const AdvanceWindow& op);

// Enough to fill a tile even when no two heads share their KV.
inline constexpr int query_block_tokens = 128;

bool fits_tensor_cores(const PagedKv& cache);
void launch_gqa(cudaStream_t stream, const Gqa& op, Scratch scratch);
void launch_scalar_gqa(cudaStream_t stream, const Gqa& op);

// ---- short_conv.cu and delta_rule.cu

void launch_short_conv(cudaStream_t stream, const ShortConv& op);
void launch_delta_rule(cudaStream_t stream, const DeltaRule& op);

// ---- sampling.cu

void launch_process_logits(cudaStream_t stream, const ProcessLogits& op);
void launch_sample(cudaStream_t stream, const Sample& op, Scratch scratch);

// ---- copies.cu

// Both addresses and the size are multiples of 16.
struct Copy {
  std::byte* source;
  std::byte* target;
  std::size_t bytes;
};

// One thread block makes each copy. `copies` is pinned memory.
void launch_copies(cudaStream_t stream, std::span<const Copy> copies);
// `target` is pinned memory.
void launch_set(cudaStream_t stream, std::uint64_t* target, std::uint64_t value);
// As GpuDevice::add_parts, for 2, 4 or 8 parts.
void launch_add_parts(cudaStream_t stream, const float* parts, int count, std::size_t stride,
                      std::span<float> sum);

}  // namespace baton::kernels::cuda
