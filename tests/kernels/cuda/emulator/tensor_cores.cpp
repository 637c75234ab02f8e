#include "tests/kernels/cuda/emulator/tensor_cores.hpp"

#include <bit>

#include "kernels/ops/dtype.hpp"
#include "tests/kernels/cuda/emulator/stream.hpp"

// These touch only the emulator's own arrays, and most of its time is spent here.
#define UNSANITIZED __attribute__((no_sanitize("address", "undefined")))

namespace baton::emulator {
namespace {

// The lanes' registers, one lane after another.
constexpr int lane_words = std::tuple_size_v<Registers>;

const int summed_columns = 16 - setting("EMULATED_WRONG_MMA");

// A row of the sums.
using Row = float __attribute__((vector_size(8 * sizeof(float))));

// Adds one column after another, as the stand-in for cuBLASLt does.
template <float Widen(std::uint32_t)>
UNSANITIZED void multiply_tiles(std::uint32_t* words) {
  float a[16][16];  // NOLINT(modernize-avoid-c-arrays): a sanitized std::array is not inlined here.
  Row b[16];        // NOLINT(modernize-avoid-c-arrays)
  Row sums[16];     // NOLINT(modernize-avoid-c-arrays)
  for (int lane = 0; lane < 32; ++lane) {
    const std::uint32_t* own = &words[std::ptrdiff_t{lane} * lane_words];
#pragma GCC unroll 8
    for (int index = 0; index < 8; ++index) {
      const int k = lane % 4 * 2 + index % 2;
      a[lane / 4 + index / 2 % 2 * 8][k + index / 4 * 8] = Widen(own[index / 2] >> index % 2 * 16);
      if (index >= 4) continue;
      b[k + index / 2 * 8][lane / 4] = Widen(own[4 + index / 2] >> index % 2 * 16);
      sums[lane / 4 + index / 2 * 8][k] = __builtin_bit_cast(float, own[6 + index]);
    }
  }
  for (int k = 0; k < summed_columns; ++k) {
#pragma GCC unroll 16
    for (int row = 0; row < 16; ++row) sums[row] += a[row][k] * b[k];
  }
  for (int lane = 0; lane < 32; ++lane) {
#pragma GCC unroll 4
    for (int index = 0; index < 4; ++index) {
      const float sum = sums[lane / 4 + index / 2 * 8][lane % 4 * 2 + index % 2];
      words[lane * lane_words + 6 + index] = __builtin_bit_cast(std::uint32_t, sum);
    }
  }
}

UNSANITIZED float from_bf16(std::uint32_t bits) {
  return __builtin_bit_cast(float, bits << 16);
}

float from_f16(std::uint32_t bits) {
  return kernels::load_element(kernels::Dtype::f16, reinterpret_cast<const std::byte*>(&bits));
}

}  // namespace

void mma_bf16(Warp& lanes) {
  multiply_tiles<from_bf16>(lanes.front().data());
}

void mma_f16(Warp& lanes) {
  multiply_tiles<from_f16>(lanes.front().data());
}

void deal_matrices(Warp& lanes) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix)
      lanes[lane][4 + matrix] = lanes[8 * matrix + lane / 4][lane % 4];
  }
}

void deal_transposed(Warp& lanes) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto from_row = [&](int row) {
        return lanes[8 * matrix + row][lane / 8] >> lane / 4 % 2 * 16 & 0xffff;
      };
      lanes[lane][4 + matrix] = from_row(lane % 4 * 2) | from_row(lane % 4 * 2 + 1) << 16;
    }
  }
}

}  // namespace baton::emulator
