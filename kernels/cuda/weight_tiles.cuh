// How a GPU stores fp8 and MXFP4 weights, and widens them to bf16 in registers. Other weights are stored row
// by row.
//
// A tile is a panel's 16 rows by 64 columns, which is four steps of mma_16x8x16. A panel's tiles follow each
// other, and zeros pad the last. In each half, a lane's weights lie together, in the order of its `a`
// registers. Within a word their bits are placed so that a mask and few shifts put a pair where a bf16 has
// its sign and the low end of its exponent. That bf16 is the weight times 2^-120 for fp8, or 2^-126 for
// MXFP4, and the stored scale makes up for most of it.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {

// Widened weights are too small by this factor, so that a bf16 can hold scales up to 2^33.
inline constexpr float widened_shortfall = 0x1p32F;

// A word holds this many `a` registers.
template <Dtype Type>
inline constexpr int word_pairs = Type == Dtype::mxfp4 ? 4 : 2;

template <Dtype Type>
__device__ constexpr std::uint32_t spread_pair(std::uint32_t word, int pair) {
  if constexpr (Type == Dtype::mxfp4) {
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

// The scales of a tile, as a lane needs them. For fp8, each run of 32 columns has a bf16 and then the bf16 of
// the remainder. For MXFP4, each g = lane / 4 has four exponents: of rows g and g + 8, for the first run and
// then the second.
template <Dtype Type>
class TileScales {
 public:
  __device__ TileScales(const std::byte* scales, int lane) {
    if constexpr (Type == Dtype::mxfp4) {
      words_.x = at<std::uint32_t>(scales + lane / 4 * 4);
    } else {
      words_ = at<uint2>(scales);
    }
  }

  // Scales the `a` register with this index among the tile's 16.
  __device__ std::uint32_t apply(std::uint32_t spread, int index) const {
    if constexpr (Type == Dtype::mxfp4) {
      return multiply_bf16(spread, exponents(index));
    } else {
      return multiply_bf16(spread, pick_bytes(parts(index), 0x1010),
                           multiply_bf16(spread, pick_bytes(parts(index), 0x3232)));
    }
  }

  __device__ float in_f32(int index) const {
    if constexpr (Type == Dtype::mxfp4) return widen(Dtype::bf16, exponents(index));
    return widen(Dtype::bf16, parts(index)) + widen(Dtype::bf16, parts(index) >> 16);
  }

 private:
  __device__ std::uint32_t exponents(int index) const {
    return pick_bytes(words_.x, 0x4040 + 0x0101 * (index / 8 * 2 + index % 2)) << 7;
  }
  __device__ std::uint32_t parts(int index) const { return index < 8 ? words_.x : words_.y; }

  uint2 words_{};
};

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

// The weights at an even column and the next, in f32.
template <Dtype Type>
__device__ float2 tiled_pair(const Matrix& weights, int row, int column) {
  const int lane = row % 8 * 4 + column % 8 / 2;
  const int index = column % tile_columns / 8 * 2 + row % panel_rows / 8;
  const std::byte* tile =
      weights.data + row / panel_rows * weights.panel_stride + column / tile_columns * tile_bytes(Type);
  const std::byte* scales = weights.scales + row / panel_rows * weights.scale_stride +
                            column / tile_columns * tile_scale_bytes(Type);
  const std::uint32_t spread = spread_pair<Type>(
      at<std::uint32_t>(tile + word_offset<Type>(lane, index / word_pairs<Type>)), index % word_pairs<Type>);
  const float scale = TileScales<Type>(scales, lane).in_f32(index);
  return {widen(Dtype::bf16, spread) * scale * widened_shortfall,
          widen(Dtype::bf16, spread >> 16) * scale * widened_shortfall};
}

}  // namespace baton::kernels::cuda
