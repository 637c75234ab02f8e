// The packed form of a matrix, which weights and KV pages share on every instruction set.
//
// Rows (outputs) are grouped into panels of 16. A panel is stored column by column, so that a kernel loads
// one column of 16 outputs as vectors and never sums across lanes. In bf16 two neighbouring columns share
// each 32-bit word, so that a shift widens one and a mask the other; fp8 is paired likewise. A pair is also
// what a tensor core takes in one register, so a GPU reads the same pages.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/dtype.hpp"

namespace baton::kernels {

inline constexpr int panel_rows = 16;

constexpr int divide_up(int count, int unit) {
  return (count + unit - 1) / unit;
}

// Every dimension that a kernel sees is padded with zeros to whole panels.
constexpr int padded(int count) {
  return divide_up(count, panel_rows) * panel_rows;
}

// A view; it owns nothing.
struct Matrix {
  const std::byte* data = nullptr;
  Dtype dtype = Dtype::f32;
  int rows = 0;
  int columns = 0;
  std::size_t panel_stride = 0;  // In bytes.

  static constexpr Matrix dense(const std::byte* data, Dtype dtype, int rows, int columns) {
    return {data, dtype, rows, columns, element_bytes(dtype) * panel_rows * columns};
  }

  // Of the element, in bytes from `data`.
  constexpr std::size_t offset(int row, int column) const {
    const std::size_t lane = row % panel_rows;
    const std::size_t index = column;
    const bool is_paired = dtype == Dtype::bf16 || dtype == Dtype::fp8;
    const std::size_t in_panel =
        is_paired ? (index / 2 * panel_rows + lane) * 2 + index % 2 : index * panel_rows + lane;
    return row / panel_rows * panel_stride + in_panel * element_bytes(dtype);
  }

  float at(int row, int column) const { return load_element(dtype, data + offset(row, column)); }

  // `first` and `count` are multiples of `panel_rows`.
  Matrix row_range(int first, int count) const;
  Matrix column_range(int first, int count) const;
};

// Writes one whole row, given as plain elements of the matrix's type. `storage` is the writable `data`.
void pack_row(const Matrix& matrix, std::byte* storage, int row, std::span<const std::byte> elements);

}  // namespace baton::kernels
