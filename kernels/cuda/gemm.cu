// Chooses the tiling of a GEMM on tensor cores. All tilings give the same bits, so only speed decides.
#include "kernels/cuda/gemm_tile.cuh"

namespace baton::kernels::cuda {
namespace {

// Every tiling costs compile time, so the less usual types do without the two that gain the least.
constexpr bool has_tile_of_16_rows(Dtype weights) {
  return weights != Dtype::nvfp4 && !is_rowwise(weights);
}

constexpr bool has_tall_tile(Dtype weights) {
  return weights == Dtype::scaled_fp8 || has_four_bits(weights);
}

// Each tiling has as many pipeline stages as still let two blocks fit on an SM. A tiling for few tokens has
// as many as it takes to use its share of the memory bandwidth.
template <Dtype Type>
void launch_gemms_of(cudaStream_t stream, const Gemms& gemms, GemmTiling tiling) {
  constexpr int gemv_stages = is_scaled(Type) && !has_four_bits(Type) ? 6 : 4;
  constexpr int stages = Type == Dtype::scaled_fp8 || has_four_bits(Type) ? 4 : 3;
  if constexpr (has_tile_of_16_rows(Type)) {
    if (tiling.rows == 16) return launch_tiles<Type, 1, 1, 8, 4, gemv_stages + 2>(stream, gemms);
  }
  if (tiling.tokens == 8) return launch_tiles<Type, 2, 1, 8, 4, gemv_stages>(stream, gemms);
  if (tiling.rows == 32) return launch_tiles<Type, 2, 1, 32, 2, 6>(stream, gemms);
  if (tiling.rows == 64) return launch_tiles<Type, 4, 1, 64, 2, stages>(stream, gemms);
  if constexpr (has_tall_tile(Type)) {
    if (tiling.tokens == 32) return launch_tiles<Type, 4, 2, 32, 2, 3>(stream, gemms);
  }
  if constexpr (Type == Dtype::bf16 || Type == Dtype::scaled_fp8) {
    if (tiling.tokens == 64) return launch_tiles<Type, 4, 2, 64, 1, 4>(stream, gemms);
  }
  if constexpr (Type != Dtype::f16) launch_tiles<Type, 4, 2, 128, 1, stages>(stream, gemms);
}

// The largest tile that still makes enough blocks to occupy the SMs.
GemmTiling largest_tiling(Dtype weights, bool has_slices, int tokens, int rows, int multiprocessors) {
  if (tokens <= 8) return {32, 8};
  const auto blocks_per_sm = [&](GemmTiling tiling) {
    return static_cast<double>(divide_up(rows, tiling.rows)) * divide_up(tokens, tiling.tokens) /
           multiprocessors;
  };
  // Slices need a second set of sums, for which 128 tokens leave no registers.
  const GemmTiling largest{128, has_slices ? 64 : 128};
  const bool is_built =
      weights != Dtype::f16 && (!has_slices || weights == Dtype::bf16 || weights == Dtype::scaled_fp8);
  if (tokens > 64 && is_built && blocks_per_sm(largest) >= 1.5) return largest;
  if (tokens > 32 && blocks_per_sm({64, 64}) >= 0.95) return {64, 64};
  // With quantized weights, a tile of few rows would spend most of its memory traffic on the inputs.
  if (has_tall_tile(weights) && blocks_per_sm({128, 32}) >= 1.5) return {128, 32};
  return {32, 32};
}

}  // namespace

// The slices are sized to make about 128 blocks of 32 rows, and each slice is a whole number of steps in
// every tiling. A sliced matrix cannot use the largest tile or cuBLASLt, which slows prefill, so only the
// matrices with the fewest rows are sliced.
int slice_columns_of(const Matrix& weights) {
  constexpr int least_columns = 512;
  // int8 takes the most instructions to widen, so it loses the most without the largest tile.
  const int most_rows = is_scaled(weights.dtype) && weights.dtype != Dtype::rowwise_int8 ? 1024 : 512;
  if (weights.rows == 0 || weights.rows > most_rows) return 0;
  const int slices =
      std::min({divide_up(128 * 32, weights.rows), weights.columns / least_columns, SplitK::most_slices});
  return slices < 2 ? 0 : divide_up(weights.columns, slices * longest_step_columns) * longest_step_columns;
}

GemmTiling gemm_tiling(const Gemms& gemms, int multiprocessors) {
  int rows = 0;
  int slice_rows = 0;
  bool is_gated = false;
  for (int index = 0; index < gemms.count; ++index) {
    rows += gemms.ops[index].weights.rows;
    slice_rows += gemms.ops[index].weights.rows * gemms.slices(index);
    is_gated = is_gated || gemms.ops[index].swiglu;
  }
  const int tokens = gemms.ops[0].input.rows;
  // SwiGLU needs a gate panel and its up panel in the same block, so it cannot use tiles of 16 rows.
  const Dtype weights = gemms.ops[0].weights.dtype;
  if (tokens <= 8 && !is_gated && has_tile_of_16_rows(weights) &&
      divide_up(slice_rows, 32) < 0.95 * multiprocessors)
    return {16, 8};
  return largest_tiling(weights, gemms.most_slices() > 1, tokens, rows, multiprocessors);
}

// Both GEMMs take the same tiles of tokens. Every type has the two smallest tilings.
GemmTiling expert_tiling(Dtype gate_up, Dtype down, int tokens, int rows, int multiprocessors) {
  const GemmTiling first = largest_tiling(gate_up, false, tokens, rows, multiprocessors);
  const GemmTiling second = largest_tiling(down, false, tokens, rows, multiprocessors);
  return first.rows == second.rows && first.tokens == second.tokens ? first : GemmTiling{32, 32};
}

void launch_gemms(cudaStream_t stream, const Gemms& gemms, GemmTiling tiling) {
  const Dtype weights = gemms.ops[0].weights.dtype;
  if (is_scaled(weights))
    return with_scaled_type(weights, [&]<Dtype Type> { launch_gemms_of<Type>(stream, gemms, tiling); });
  if (weights == Dtype::f16) return launch_gemms_of<Dtype::f16>(stream, gemms, tiling);
  launch_gemms_of<Dtype::bf16>(stream, gemms, tiling);
}

}  // namespace baton::kernels::cuda
