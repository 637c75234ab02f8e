#include "kernels/ops/quantize.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstring>
#include <limits>

namespace baton::kernels {
namespace {

// The loops over a block have fixed lengths, so that the compiler vectorises them.
using Block = std::array<float, scale_columns>;

// Walsh and Hadamard's transform with entries of 1 and -1. Applied twice, it multiplies a block by 32.
Block hadamard(Block block) {
  constexpr std::size_t half = scale_columns / 2;
  for (int size = 1; size < scale_columns; size *= 2) {
    const Block before = block;
    for (std::size_t pair = 0; pair < half; ++pair) {
      block[pair] = before[2 * pair] + before[2 * pair + 1];
      block[half + pair] = before[2 * pair] - before[2 * pair + 1];
    }
  }
  return block;
}

Block codes_of(const Block& block, float scale, Dtype dtype) {
  constexpr float rounder = 0x1.8p23F;  // Adding this rounds a float to an integer.
  const auto lowest = static_cast<float>(-zero_point(dtype));
  const float highest = -lowest - 1;
  const float inverse = 1 / scale;
  Block codes;
  for (int column = 0; column < scale_columns; ++column) {
    const float code = block[column] * inverse + rounder - rounder;
    const float raised = code < lowest ? lowest : code;
    codes[column] = raised > highest ? highest : raised;
  }
  return codes;
}

// The squared error of rounding to this scale, in units of `unit`, so that no square overflows.
float squared_error(const Block& block, float scale, float unit, Dtype dtype) {
  const Block codes = codes_of(block, scale, dtype);
  const float inverse = 1 / unit;
  constexpr int chains = 4;
  std::array<float, chains> sums{};
  for (int first = 0; first < scale_columns; first += chains) {
    for (int chain = 0; chain < chains; ++chain) {
      const float error = (codes[first + chain] * scale - block[first + chain]) * inverse;
      sums[chain] += error * error;
    }
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Codes reach one further below zero than above it, so a scale's sign puts the block's largest value on the
// negative side. With 4 bits, it often pays to clip that value a little or to leave it some room.
float scale_for(const Block& block, Dtype dtype) {
  constexpr float least_magnitude = 1e-30F;  // Keeps the scale of a block of zeros away from 0.
  float largest = least_magnitude;
  for (const float value : block) largest = std::abs(value) > std::abs(largest) ? value : largest;
  const auto scale_at = [&](float code) {
    return std::bit_cast<float>(std::uint32_t{narrow_to_bf16(largest / code)} << 16);
  };
  if (dtype == Dtype::int8) return scale_at(-127.5F);

  float best = 0;
  float least_error = std::numeric_limits<float>::infinity();
  for (const float code : {-7.0F, -7.3F, -7.6F, -7.9F, -8.2F, -8.5F, -8.8F, -9.1F}) {
    const float error = squared_error(block, scale_at(code), largest, dtype);
    if (error < least_error) std::tie(least_error, best) = std::pair(error, scale_at(code));
  }
  return best;
}

// A word holds four columns in its bytes. In int4, the next four columns are in the bytes' high halves.
void store_codes(const Block& codes, Dtype dtype, std::byte* lane) {
  constexpr int word_bytes = 4;
  std::array<std::uint8_t, scale_columns> bytes;
  for (int column = 0; column < scale_columns; ++column)
    bytes[column] = static_cast<std::uint8_t>(static_cast<int>(codes[column]) + zero_point(dtype));
  for (int column = 0; column < scale_columns; column += word_columns(dtype)) {
    std::array<std::uint32_t, 2> words{};
    std::memcpy(words.data(), &bytes[column], word_bytes);
    if (dtype == Dtype::int4) std::memcpy(&words[1], &bytes[column + word_bytes], word_bytes);
    const std::uint32_t word = words[0] | words[1] << 4;
    std::memcpy(lane + bytes_of(dtype, column) * panel_rows, &word, word_bytes);
  }
}

Block load_codes(Dtype dtype, const std::byte* lane) {
  const int per_word = word_columns(dtype);
  const int mask = 2 * zero_point(dtype) - 1;
  Block codes;
  for (int first = 0; first < scale_columns; first += per_word) {
    const std::byte* word = lane + bytes_of(dtype, first) * panel_rows;
    for (int column = 0; column < per_word; ++column) {
      const int stored = std::to_integer<int>(word[column % 4]) >> column / 4 * 4 & mask;
      codes[first + column] = static_cast<float>(stored - zero_point(dtype));
    }
  }
  return codes;
}

}  // namespace

void quantize_row(const Matrix& matrix, std::byte* storage, int row, std::span<const float> values) {
  assert(is_integer(matrix.dtype) && row < matrix.rows && std::ssize(values) == matrix.columns);
  std::byte* scales = storage + (matrix.scales - matrix.data);
  for (int first = 0; first < matrix.columns; first += scale_columns) {
    Block block;
    for (int column = 0; column < scale_columns; ++column)
      block[column] = values[first + column] / scale_columns;
    block = hadamard(block);
    const float scale = scale_for(block, matrix.dtype);
    store_element(Dtype::bf16, scale, scales + matrix.scale_offset(row, first));
    store_codes(codes_of(block, scale, matrix.dtype), matrix.dtype, storage + matrix.offset(row, first));
  }
}

void dequantize_row(const Matrix& matrix, int row, std::span<float> values) {
  assert(is_integer(matrix.dtype) && std::ssize(values) == matrix.columns);
  for (int first = 0; first < matrix.columns; first += scale_columns) {
    const Block block = hadamard(load_codes(matrix.dtype, matrix.data + matrix.offset(row, first)));
    const float scale = load_element(Dtype::bf16, matrix.scales + matrix.scale_offset(row, first));
    for (int column = 0; column < scale_columns; ++column) values[first + column] = block[column] * scale;
  }
}

}  // namespace baton::kernels
