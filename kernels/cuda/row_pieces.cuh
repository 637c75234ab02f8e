// One lane's share of a tile of MLA's rows, on its way from the cache to the tensor cores: 16 channels of
// four rows.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/ops/mla.hpp"

namespace baton::kernels::cuda {

template <Dtype Type>
class RowPieces {
 public:
  static constexpr int count = 4;

  __device__ RowPieces(const RowFormat& format, int channel)
      : values_(static_cast<int>(format.offset(channel))),
        scale_(channel < format.narrow ? static_cast<int>(format.scale_offset(channel)) : -1) {}

  // Loads the lane's channels of every eighth row.
  __device__ void fetch(const std::byte* const* rows) {
    const std::byte* starts[count];
#pragma unroll
    for (int piece = 0; piece < count; ++piece) {
      starts[piece] = offset_by(rows[8 * piece], values_, 1);
      load_half(starts[piece], &words_[piece][0]);
    }
    if (is_narrow()) {
#pragma unroll
      for (int piece = 0; piece < count; ++piece)
        words_[piece][4] = read_cache<std::uint8_t>(offset_by(starts[piece], scale_ - values_, 1));
    } else {
#pragma unroll
      for (int piece = 0; piece < count; ++piece) load_half(starts[piece] + 16, &words_[piece][4]);
    }
  }

  // Turns fp8 into bf16, in place. That is exact, since a scale is a power of two.
  __device__ void widen() {
    if (!is_narrow()) return;
    // One factor both widens and scales, up to the largest that a bf16 holds.
    constexpr int most_exponent = 254;
    constexpr std::uint32_t exponent_unit = 0x00800080;
    int exponents[count];
#pragma unroll
    for (int piece = 0; piece < count; ++piece) {
      std::uint32_t* words = words_[piece];
      exponents[piece] = static_cast<int>(words[4]) + 120;
#pragma unroll
      for (int pair = 7; pair >= 0; --pair) {
        words[pair] = multiply_bf16(spread_fp8_pair(words[pair / 2], pair % 2),
                                    min(exponents[piece], most_exponent) * exponent_unit);
      }
    }
    if (max(max(exponents[0], exponents[1]), max(exponents[2], exponents[3])) <= most_exponent) return;
    mark_rare_path();
#pragma unroll
    for (int index = 0; index < 8 * count; ++index) {
      std::uint32_t& pair = words_[index / 8][index % 8];
      pair = multiply_bf16(pair, (max(exponents[index / 8] - most_exponent, 0) + 127) * exponent_unit);
    }
  }

  // After widen(): eight pairs of bf16.
  __device__ const std::uint32_t* pairs(int piece) const {
    return words_[piece];
  }

 private:
  __device__ bool is_narrow() const {
    return Type == Dtype::fp8 && scale_ >= 0;
  }

  // Rows in fp8 are aligned to only 8 bytes.
  __device__ static void load_half(const std::byte* start, std::uint32_t* words) {
    if constexpr (Type == Dtype::bf16) {
      const uint4 loaded = read_cache<uint4>(start);
      words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
    } else {
      const uint2 first = read_cache<uint2>(start);
      const uint2 second = read_cache<uint2>(start + 8);
      words[0] = first.x, words[1] = first.y, words[2] = second.x, words[3] = second.y;
    }
  }

  // The offsets in a row of the lane's channels and of their scale. RoPE channels have no scale.
  int values_;
  int scale_;
  std::uint32_t words_[count][8] = {};
};

}  // namespace baton::kernels::cuda
