#include "kernels/ops/matrix.hpp"

#include <cassert>
#include <cstring>

#include "kernels/ops/quantize.hpp"

namespace baton::kernels {
namespace {

template <std::size_t WordBytes>
void spread_words(std::span<const std::byte> words, std::byte* lane) {
  for (std::size_t at = 0; at < words.size(); at += WordBytes) {
    std::memcpy(lane + at * panel_rows, &words[at], WordBytes);
  }
}

float scale_at(const Matrix& matrix, int row, int column) {
  const std::byte* scale = matrix.scales + matrix.scale_offset(row, column);
  if (matrix.dtype == Dtype::scaled_fp8) return load_element(Dtype::f32, scale);
  if (matrix.dtype == Dtype::mxfp4) return power_of_two(std::to_integer<std::uint8_t>(*scale));
  if (is_rowwise(matrix.dtype)) return load_element(matrix.groups.scale_dtype(), scale);
  const std::byte* global = matrix.scales + matrix.record_offset(row, column) + nvfp4_global_offset;
  return with_global_scale(load_element(Dtype::fp8, scale), load_element(Dtype::f32, global));
}

}  // namespace

float code_value(Dtype dtype, std::byte bits, int column) {
  const int nibble = std::to_integer<int>(bits) >> column % 2 * 4 & 0xf;
  if (is_e2m1(dtype)) return widen_fp4(nibble);
  if (dtype == Dtype::rowwise_int4) return static_cast<float>(nibble - 8);
  if (dtype == Dtype::rowwise_int8) return std::to_integer<std::int8_t>(bits);
  return widen_fp8(std::to_integer<std::uint8_t>(bits));
}

float Matrix::at(int row, int column) const {
  assert(!is_integer(dtype));
  const std::byte* element = data + offset(row, column);
  if (!is_scaled(dtype)) return load_element(dtype, element);
  const float zero_point =
      groups.has_zero_points ? code_value(Dtype::rowwise_int8, scales[zero_point_offset(row, column)], 0) : 0;
  return (code_value(dtype, *element, column) - zero_point) * scale_at(*this, row, column);
}

void Matrix::read_row(int row, std::span<float> values) const {
  if (is_integer(dtype)) return dequantize_row(*this, row, values);
  if (dtype != Dtype::bf16) {
    for (int column = 0; column < columns; ++column) values[column] = at(row, column);
    return;
  }
  // Most embeddings are bf16, and a prompt looks up hundreds of rows.
  const std::byte* lane = data + offset(row, 0);
  for (int column = 0; column < columns; column += 2, lane += sizeof(std::uint32_t) * panel_rows) {
    std::uint32_t pair = 0;
    std::memcpy(&pair, lane, sizeof pair);
    values[column] = std::bit_cast<float>(pair << 16);
    values[column + 1] = std::bit_cast<float>(pair & 0xffff0000);
  }
}

Matrix Matrix::column_range(int first, int count) const {
  const int unit = is_scaled(dtype) ? scale_columns : panel_rows;
  assert(first % unit == 0 && count % unit == 0 && first + count <= columns);
  return {data + offset(0, first),
          dtype,
          rows,
          count,
          panel_stride,
          scales + record_offset(0, first),
          scale_stride,
          groups.from(first)};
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

}  // namespace baton::kernels
