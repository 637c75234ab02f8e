// How a GPU stores the scales of a tile of quantized weights (see weight_tiles.cuh), and applies them.
//
// A lane needs the scales of rows g and g + 8, where g = lane / 4. A tile's 16 `a` registers take turns at
// those two rows, and each four of them are 16 columns. A register comes from spread_pair().
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"

namespace baton::kernels::cuda {

// Widened floating-point weights are too small by this factor, so that a bf16 can hold scales up to 2^33.
constexpr float widened_shortfall(Dtype dtype) {
  return is_rowwise_integer(dtype) ? 1 : 0x1p32F;
}

constexpr std::uint32_t bf16_twice(float value) {
  return narrow_to_bf16(value) * 0x10001U;
}

// One of a pair of bf16, twice.
__device__ inline std::uint32_t repeat_half(std::uint32_t pair, int half) {
  return pick_bytes(pair, half == 0 ? 0x1010 : 0x3232);
}

__device__ inline std::uint32_t add_bf16(std::uint32_t left, std::uint32_t right) {
  return multiply_bf16(left, bf16_twice(1), right);
}

// The signed bytes at the low ends of a word's halves. A bf16 has room for only seven bits of an integer, so
// the sign bit picks between -128 and -256, which is added to 128 plus the other seven.
__device__ inline std::uint32_t widen_int8_pair(std::uint32_t bytes) {
  return add_bf16(mask_and_set(bytes, 0x007f007f, bf16_twice(128)),
                  mask_and_set(bytes, 0x00800080, bf16_twice(-128)));
}

// The rowwise types. A record has the bf16 of each scale, in the order of `rowwise_place`, then the bf16 of
// each remainder if the scales are f32, and then any zero points. Records are as large as on the host.
//
// Shared memory has a place for the record of each run of 32 columns, with zeros for the parts that a record
// lacks. Of the runs that share a record, only the first gets a copy.
template <Dtype Type>
class TileScales {
 public:
  static constexpr int run_bytes = tile_scale_bytes(Type) / 2;
  static constexpr int remainders_offset = 2 * panel_rows;
  static constexpr int zero_points_offset = 4 * panel_rows;

  // `scales` are those of a panel's first tile in a stage. The bits of `sharing` do not change a run's
  // record.
  __device__ TileScales(const std::byte* scales, int lane, int tile, int sharing)
      : scales_(scales), lane_(lane), tile_(tile), sharing_(sharing) {}

  // Scales the `a` register with this index among the tile's 16.
  __device__ std::uint32_t apply(std::uint32_t spread, int index) const {
    const std::byte* run = scales_ + ((2 * tile_ + index / 8) & ~sharing_) * run_bytes;
    const auto part = [&](int offset) {
      return repeat_half(at<std::uint32_t>(run + offset + lane_ / 4 * 4), index % 2);
    };
    const std::uint32_t values = centered(spread, run, index % 2);
    return multiply_bf16(values, part(0), multiply_bf16(values, part(remainders_offset)));
  }

 private:
  // Codes minus their zero point, which is exact.
  __device__ std::uint32_t centered(std::uint32_t spread, const std::byte* run, int row_half) const {
    if constexpr (Type == Dtype::rowwise_fp8) {
      return spread;
    } else {
      constexpr bool is_int4 = Type == Dtype::rowwise_int4;
      const std::uint32_t zero_points =
          widen_int8_pair(pick_bytes(at<std::uint16_t>(run + zero_points_offset + lane_ / 4 * 2), 0x4140));
      // Four bits at the end of 128's fraction give 136 plus their code.
      const std::uint32_t addends =
          multiply_bf16(zero_points, bf16_twice(-1), bf16_twice(is_int4 ? -136 : 0));
      return add_bf16(is_int4 ? mask_and_set(spread, 0x000f000f, bf16_twice(128)) : widen_int8_pair(spread),
                      repeat_half(addends, row_half));
    }
  }

  const std::byte* scales_;
  int lane_;
  int tile_;
  int sharing_;
};

constexpr int rowwise_place(int row) {
  return row % 8 * 2 + row % panel_rows / 8;
}

// Each run of 32 columns has a bf16, and then the bf16 of the remainder.
template <>
class TileScales<Dtype::scaled_fp8> {
 public:
  __device__ TileScales(const std::byte* scales, int) : words_(at<uint2>(scales)) {}

  __device__ std::uint32_t apply(std::uint32_t spread, int index) const {
    return multiply_bf16(spread, repeat_half(parts(index), 0),
                         multiply_bf16(spread, repeat_half(parts(index), 1)));
  }
  __device__ float in_f32(int index) const {
    return widen(Dtype::bf16, parts(index)) + widen(Dtype::bf16, parts(index) >> 16);
  }

 private:
  __device__ std::uint32_t parts(int index) const { return index < 8 ? words_.x : words_.y; }

  uint2 words_;
};

// Each g has four exponents: of its two rows, for the first run of 32 columns and then the second.
template <>
class TileScales<Dtype::mxfp4> {
 public:
  __device__ TileScales(const std::byte* scales, int lane)
      : word_(at<std::uint32_t>(scales + lane / 4 * 4)) {}

  __device__ std::uint32_t apply(std::uint32_t spread, int index) const {
    return multiply_bf16(spread, exponents(index));
  }
  __device__ float in_f32(int index) const { return widen(Dtype::bf16, exponents(index)); }

 private:
  __device__ std::uint32_t exponents(int index) const {
    return pick_bytes(word_, 0x4040 + 0x0101 * (index / 8 * 2 + index % 2)) << 7;
  }

  std::uint32_t word_;
};

// Each g has eight E4M3: of its two rows, for each 16 columns. A bf16 holds an E2M1 times an E4M3 exactly, so
// the global scale is left for the sums.
template <>
class TileScales<Dtype::nvfp4> {
 public:
  __device__ TileScales(const std::byte* scales, int lane) : words_(at<uint2>(scales + lane / 4 * 8)) {}

  __device__ std::uint32_t apply(std::uint32_t spread, int index) const {
    return multiply_bf16(spread, scales(index));
  }
  __device__ float in_f32(int index) const { return widen(Dtype::bf16, scales(index)); }

 private:
  __device__ std::uint32_t scales(int index) const {
    const std::uint32_t of_rows = widen_fp8_pair(index < 8 ? words_.x : words_.y, index / 4 % 2);
    return repeat_half(multiply_bf16(of_rows, bf16_twice(0x1p126F / widened_shortfall(Dtype::nvfp4))),
                       index % 2);
  }

  uint2 words_;
};

// What the sums of a panel's widened weights must be multiplied by.
template <Dtype Type>
__device__ float panel_factor(const Matrix& weights, int panel) {
  if constexpr (Type != Dtype::nvfp4) return widened_shortfall(Type);
  return at<float>(weights.scales + (panel + 1) * weights.scale_stride - global_scale_bytes);
}

}  // namespace baton::kernels::cuda
