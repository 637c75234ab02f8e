// Chooses the tiling of a GEMM on tensor cores. All give the same bits, so only speed decides.
#include "kernels/cuda/gemm_tile.cuh"

namespace baton::kernels::cuda {
namespace {

// Each has as many stages as leave room for two blocks on an SM, or for few tokens as keep its share of the
// memory busy.
template <Dtype Type>
void launch_gemms_of(cudaStream_t stream, const Gemms& gemms, GemmTiling tiling) {
  constexpr int gemv_stages = Type == Dtype::scaled_fp8 ? 6 : 4;
  constexpr int stages = is_scaled(Type) ? 4 : 3;
  if (tiling.tokens == 8) return launch_tiles<Type, 2, 1, 8, 4, gemv_stages>(stream, gemms);
  if (tiling.rows == 32) return launch_tiles<Type, 2, 1, 32, 2, 6>(stream, gemms);
  if (tiling.rows == 64) return launch_tiles<Type, 4, 1, 64, 2, stages>(stream, gemms);
  if constexpr (is_scaled(Type)) {
    if (tiling.tokens == 32) return launch_tiles<Type, 4, 2, 32, 2, 3>(stream, gemms);
  }
  if constexpr (Type != Dtype::f16) launch_tiles<Type, 4, 2, 128, 1, stages>(stream, gemms);
}

}  // namespace

// The largest tile of which there are enough.
GemmTiling gemm_tiling(Dtype weights, int tokens, int rows, int multiprocessors) {
  if (tokens <= 8) return {32, 8};
  const auto blocks_per_sm = [&](GemmTiling tiling) {
    return static_cast<double>(divide_up(rows, tiling.rows)) * divide_up(tokens, tiling.tokens) /
           multiprocessors;
  };
  if (tokens > 64 && weights != Dtype::f16 && blocks_per_sm({128, 128}) >= 1.5) return {128, 128};
  if (tokens > 32 && blocks_per_sm({64, 64}) >= 0.95) return {64, 64};
  // Beside quantized weights, a short tile's inputs would be most of what a block moves.
  if (is_scaled(weights) && blocks_per_sm({128, 32}) >= 1.5) return {128, 32};
  return {32, 32};
}

void launch_gemms(cudaStream_t stream, const Gemms& gemms, GemmTiling tiling) {
  const Dtype weights = gemms.ops[0].weights.dtype;
  if (weights == Dtype::mxfp4) return launch_gemms_of<Dtype::mxfp4>(stream, gemms, tiling);
  if (weights == Dtype::scaled_fp8) return launch_gemms_of<Dtype::scaled_fp8>(stream, gemms, tiling);
  if (weights == Dtype::f16) return launch_gemms_of<Dtype::f16>(stream, gemms, tiling);
  launch_gemms_of<Dtype::bf16>(stream, gemms, tiling);
}

}  // namespace baton::kernels::cuda
