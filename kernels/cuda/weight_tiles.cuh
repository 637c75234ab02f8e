// How a GPU stores quantized weights, and widens them to bf16 in registers. Other weights are stored row
// by row.
//
// A tile is a panel's 16 rows by 64 columns, which is four steps of mma_16x8x16. A panel's tiles follow each
// other, and zeros pad the last. In each half, a lane's weights lie together, in the order of its `a`
// registers. Within a word their bits are placed so that a mask and few shifts put a pair where a bf16 has
// its sign and the low end of its exponent. That bf16 is the weight times 2^-120 for fp8, or 2^-126 for
// E2M1, and the stored scale makes up for most of it. A pair of integers goes to the low ends of the two
// halves, and other bits stay above it.
#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/tile_scales.cuh"

namespace baton::kernels::cuda {

// A word holds this many `a` registers.
template <Dtype Type>
inline constexpr int word_pairs = has_four_bits(Type) ? 4 : 2;

template <Dtype Type>
__device__ constexpr std::uint32_t spread_pair(std::uint32_t word, int pair) {
  if constexpr (Type == Dtype::rowwise_int4) {
    return word >> 4 * pair;
  } else if constexpr (Type == Dtype::rowwise_int8) {
    return word >> 8 * pair;
  } else if constexpr (is_e2m1(Type)) {
    if (pair < 3) return word << 3 * pair & 0x81c081c0;
    return (word << 1 & 0x80008000) | (word >> 3 & 0x01800180) | (word >> 7 & 0x00400040);
  } else {
    return pair == 0 ? word & 0x87f087f0 : (word << 4 & 0x80f080f0) | (word >> 4 & 0x07000700);
  }
}

// A lane has this many words in each half of a tile.
template <Dtype Type>
inline constexpr int half_words = 8 / word_pairs<Type>;

template <Dtype Type>
__device__ constexpr int word_offset(int lane, int word) {
  return ((word / half_words<Type> * warp_lanes + lane) * half_words<Type> + word % half_words<Type>)*4;
}

// The calling lane's `a` registers for the two steps of one half.
template <Dtype Type>
__device__ void widen_half_tile(const std::byte* tile, const TileScales<Type>& scales, int half,
                                std::uint32_t (*a)[4]) {
  struct alignas(4 * half_words<Type>) Words {
    std::uint32_t at[half_words<Type>];
  };
  const Words words = at<Words>(tile + word_offset<Type>(lane_index(), half * half_words<Type>));
#pragma unroll
  for (int pair = 0; pair < 8; ++pair) {
    a[pair / 4][pair % 4] = scales.apply(
        spread_pair<Type>(words.at[pair / word_pairs<Type>], pair % word_pairs<Type>), 8 * half + pair);
  }
}

// One of a pair from spread_pair(), scaled in f32.
template <Dtype Type>
__device__ float rowwise_weight(const Matrix& weights, int row, int column, std::uint32_t spread) {
  const std::byte* record = weights.scales + weights.record_offset(row, column);
  const auto part = [&](int offset) {
    return widen(Dtype::bf16, at<std::uint16_t>(record + offset + 2 * rowwise_place(row)));
  };
  const float scale =
      part(0) + (weights.groups.has_f32_scales ? part(TileScales<Type>::remainders_offset) : 0);
  if constexpr (Type == Dtype::rowwise_fp8)
    return widen(Dtype::bf16, spread) * scale * widened_shortfall(Type);
  const int code =
      Type == Dtype::rowwise_int4 ? static_cast<int>(spread & 0xf) - 8 : static_cast<std::int8_t>(spread);
  const std::byte* zero_point = record + weights.groups.zero_points_offset() + rowwise_place(row);
  return static_cast<float>(code - (weights.groups.has_zero_points ? at<std::int8_t>(zero_point) : 0)) *
         scale;
}

// The weights at an even column and the next, in f32.
template <Dtype Type>
__device__ float2 tiled_pair(const Matrix& weights, int row, int column) {
  const int lane = row % 8 * 4 + column % 8 / 2;
  const int index = column % tile_columns / 8 * 2 + row % panel_rows / 8;
  const std::byte* tile =
      weights.data + row / panel_rows * weights.panel_stride + column / tile_columns * tile_bytes(Type);
  const std::uint32_t spread = spread_pair<Type>(
      at<std::uint32_t>(tile + word_offset<Type>(lane, index / word_pairs<Type>)), index % word_pairs<Type>);
  if constexpr (is_rowwise(Type)) {
    return {rowwise_weight<Type>(weights, row, column, spread),
            rowwise_weight<Type>(weights, row, column, spread >> 16)};
  } else {
    const std::byte* scales = weights.scales + row / panel_rows * weights.scale_stride +
                              column / tile_columns * tile_scale_bytes(Type);
    const float scale = TileScales<Type>(scales, lane).in_f32(index);
    const float factor = panel_factor<Type>(weights, row / panel_rows);
    return {widen(Dtype::bf16, spread) * scale * factor, widen(Dtype::bf16, spread >> 16) * scale * factor};
  }
}

}  // namespace baton::kernels::cuda
