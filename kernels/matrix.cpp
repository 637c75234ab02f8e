#include "kernels/matrix.hpp"

#include <cassert>
#include <cstring>

namespace baton::kernels {
namespace {

template <std::size_t WordBytes>
void spread_words(std::span<const std::byte> words, std::byte* lane) {
  for (std::size_t at = 0; at < words.size(); at += WordBytes) {
    std::memcpy(lane + at * panel_rows, &words[at], WordBytes);
  }
}

}  // namespace

float Matrix::at(int row, int column) const {
  const std::byte* element = data + offset(row, column);
  if (!is_scaled(dtype)) return load_element(dtype, element);
  const auto bits = std::to_integer<std::uint8_t>(*element);
  const std::byte* scale = scales + scale_offset(row, column);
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

}  // namespace baton::kernels
