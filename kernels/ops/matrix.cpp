#include "kernels/ops/matrix.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstring>

namespace baton::kernels {
namespace {

template <std::size_t WordBytes>
void spread_words(std::span<const std::byte> words, std::byte* lane) {
  for (std::size_t at = 0; at < words.size(); at += WordBytes) {
    std::memcpy(lane + at * panel_rows, &words[at], WordBytes);
  }
}

// The least bf16 scale that brings the block's values within 127. It is not finite if any value is not
// finite.
float int8_scale_for(std::span<const float, scale_columns> block) {
  constexpr float least_scale = 1e-30F;
  std::int32_t highest = 0;  // As integers, magnitudes keep their order, and NaN is the greatest.
  for (const float value : block)
    highest = std::max(highest, std::bit_cast<std::int32_t>(value) & 0x7fffffff);
  const auto magnitude = std::bit_cast<float>(highest);
  if (!std::isfinite(magnitude)) return magnitude;
  const auto exact = std::bit_cast<std::uint32_t>(std::max(magnitude / 127, least_scale));
  return std::bit_cast<float>((exact + 0xffff) & 0xffff0000);
}

std::array<std::int8_t, scale_columns> round_block(std::span<const float, scale_columns> block, float scale) {
  constexpr float rounder = 0x1.8p23F;  // Adding this rounds a float to an integer.
  const float inverse = 1 / scale;
  std::array<std::int8_t, scale_columns> codes{};
  for (int column = 0; column < scale_columns; ++column) {
    codes[column] = static_cast<std::int8_t>(block[column] * inverse + rounder - rounder);
  }
  return codes;
}

}  // namespace

float Matrix::at(int row, int column) const {
  const std::byte* element = data + offset(row, column);
  if (!is_scaled(dtype)) return load_element(dtype, element);
  const auto bits = std::to_integer<std::uint8_t>(*element);
  const std::byte* scale = scales + scale_offset(row, column);
  if (dtype == Dtype::int8)
    return static_cast<float>(static_cast<std::int8_t>(bits)) * load_element(Dtype::bf16, scale);
  if (dtype == Dtype::scaled_fp8) return widen_fp8(bits) * load_element(Dtype::f32, scale);
  return widen_fp4(bits >> column % 2 * 4) * power_of_two(std::to_integer<std::uint8_t>(*scale));
}

Matrix Matrix::column_range(int first, int count) const {
  const int unit = is_scaled(dtype) ? scale_columns : panel_rows;
  assert(first % unit == 0 && count % unit == 0 && first + count <= columns);
  return {data + offset(0, first),         dtype,       rows, count, panel_stride,
          scales + scale_offset(0, first), scale_stride};
}

void pack_row(const Matrix& matrix, std::byte* storage, int row, std::span<const std::byte> elements) {
  assert(row < matrix.rows && elements.size() == bytes_of(matrix.dtype, matrix.columns));
  std::byte* lane = storage + matrix.offset(row, 0);
  if (bytes_of(matrix.dtype, word_columns(matrix.dtype)) == 2) {
    spread_words<2>(elements, lane);
  } else {
    spread_words<4>(elements, lane);
  }
}

bool quantize_row(const Matrix& matrix, std::byte* storage, int row, std::span<const float> values) {
  assert(matrix.dtype == Dtype::int8 && row < matrix.rows && std::ssize(values) == matrix.columns);
  std::byte* scales = storage + (matrix.scales - matrix.data);
  std::byte* lane = storage + matrix.offset(row, 0);
  for (int column = 0; column < matrix.columns; column += scale_columns) {
    const auto block = values.subspan(column).first<scale_columns>();
    const float scale = int8_scale_for(block);
    if (!std::isfinite(scale)) return false;
    store_element(Dtype::bf16, scale, scales + matrix.scale_offset(row, column));
    const auto codes = round_block(block, scale);
    spread_words<2>(std::as_bytes(std::span(codes)), lane + std::ptrdiff_t{column} * panel_rows);
  }
  return true;
}

}  // namespace baton::kernels
