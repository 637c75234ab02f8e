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

Matrix Matrix::row_range(int first, int count) const {
  assert(first % panel_rows == 0 && count % panel_rows == 0 && first + count <= rows);
  return {data + offset(first, 0), dtype, count, columns, panel_stride};
}

Matrix Matrix::column_range(int first, int count) const {
  assert(first % panel_rows == 0 && count % panel_rows == 0 && first + count <= columns);
  return {data + offset(0, first), dtype, rows, count, panel_stride};
}

void pack_row(const Matrix& matrix, std::byte* storage, int row, std::span<const std::byte> elements) {
  assert(row < matrix.rows && elements.size() == matrix.columns * element_bytes(matrix.dtype));
  std::byte* lane = storage + matrix.offset(row, 0);
  if (matrix.dtype == Dtype::f16) {
    spread_words<2>(elements, lane);
  } else {
    spread_words<4>(elements, lane);  // One f32, or a pair of bf16.
  }
}

}  // namespace baton::kernels
