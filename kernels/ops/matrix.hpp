// The packed form of a matrix, which weights and KV pages share on every instruction set.
//
// Rows (outputs) are grouped into panels of 16. A panel is stored column by column, so that a kernel loads
// one column of 16 outputs as vectors and never sums across lanes. In bf16 two neighbouring columns share
// each 32-bit word, so that a shift widens one column and a mask widens the other; bytes are paired likewise.
// A pair is also what a tensor core takes in one register, so a GPU reads the same pages. In int8 four
// columns share a word, which is what VNNI and AMX multiply at a time. In 4-bit types eight columns do.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/ops/scale_groups.hpp"

namespace baton::kernels {

constexpr int divide_up(int count, int unit) {
  return (count + unit - 1) / unit;
}

// Every dimension that a kernel sees is padded with zeros to whole panels.
constexpr int padded(int count) {
  return divide_up(count, panel_rows) * panel_rows;
}

// How many neighbouring columns of a row lie together in a panel.
constexpr int word_columns(Dtype dtype) {
  if (has_four_bits(dtype)) return 8;
  if (dtype == Dtype::int8) return 4;
  return dtype == Dtype::f32 || dtype == Dtype::f16 ? 1 : 2;
}

// All that decides a matrix's layout, except its size.
struct MatrixType {
  constexpr MatrixType(Dtype type = Dtype::f32, ScaleGroups scale_groups = {})
      : dtype(type), groups(scale_groups) {}

  bool operator==(const MatrixType&) const = default;

  Dtype dtype;
  ScaleGroups groups;
};

// A view; it owns nothing.
struct Matrix {
  const std::byte* data = nullptr;
  Dtype dtype = Dtype::f32;
  int rows = 0;
  int columns = 0;
  std::size_t panel_stride = 0;  // In bytes.
  const std::byte* scales = nullptr;
  std::size_t scale_stride = 0;  // In bytes.
  ScaleGroups groups;

  // A matrix with no gaps between its panels. Its scales follow its values.
  static constexpr Matrix dense(const std::byte* data, MatrixType type, int rows, int columns) {
    const auto [dtype, groups] = type;
    const std::size_t stride = bytes_of(dtype, columns) * panel_rows;
    const std::byte* scales = is_scaled(dtype) ? data + stride * (rows / panel_rows) : nullptr;
    return {data, dtype, rows, columns, stride, scales, groups.panel_bytes(dtype, columns), groups};
  }

  static constexpr std::size_t dense_bytes(MatrixType type, int rows, int columns) {
    const auto [dtype, groups] = type;
    return bytes_of(dtype, columns) * rows + groups.panel_bytes(dtype, columns) * (rows / panel_rows);
  }

  constexpr MatrixType type() const { return {dtype, groups}; }

  // The element's offset, in bytes from `data`.
  constexpr std::size_t offset(int row, int column) const {
    const std::size_t word = word_columns(dtype);
    const std::size_t index = column;
    const std::size_t in_panel = (index / word * panel_rows + row % panel_rows) * word + index % word;
    return row / panel_rows * panel_stride + bytes_of(dtype, in_panel);
  }

  // These three give offsets in bytes from `scales`.
  constexpr std::size_t record_offset(int row, int column) const {
    return row / panel_rows * scale_stride + groups.offset(dtype, column);
  }
  constexpr std::size_t scale_offset(int row, int column) const {
    const int run = dtype == Dtype::nvfp4 ? column % scale_columns / nvfp4_columns : 0;
    return record_offset(row, column) + (run * panel_rows + row % panel_rows) * groups.row_bytes(dtype);
  }
  constexpr std::size_t zero_point_offset(int row, int column) const {
    return record_offset(row, column) + groups.zero_points_offset() + row % panel_rows;
  }

  // Not for int8 and int4, where a weight depends on its whole block.
  float at(int row, int column) const;
  // For every type. `values` has room for exactly one row.
  void read_row(int row, std::span<float> values) const;

  // `first` and `count` are multiples of `panel_rows`. For a column range of a scaled matrix they are
  // multiples of `scale_columns`.
  constexpr Matrix row_range(int first, int count) const {
    return {data + offset(first, 0),          dtype,        count, columns, panel_stride,
            scales + record_offset(first, 0), scale_stride, groups};
  }
  Matrix column_range(int first, int count) const;
};

// The value of a column's code, before any zero point and scale. `bits` is the byte that holds the code.
float code_value(Dtype dtype, std::byte bits, int column);

// Writes one whole row, given as consecutive elements of the matrix's type. `storage` is the writable `data`.
void pack_row(const Matrix& matrix, std::byte* storage, int row, std::span<const std::byte> elements);

}  // namespace baton::kernels
