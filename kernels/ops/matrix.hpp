// The packed form of a matrix, which weights and KV pages share on every instruction set.
//
// Rows (outputs) are grouped into panels of 16. A panel is stored column by column, so that a kernel loads
// one column of 16 outputs as vectors and never sums across lanes. In bf16 two neighbouring columns share
// each 32-bit word, so that a shift widens one column and a mask widens the other; bytes are paired likewise.
// A pair is also what a tensor core takes in one register, so a GPU reads the same pages. In int8 four
// columns share a word, which is what VNNI and AMX multiply at a time. In mxfp4 and int4 eight columns do.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/ops/dtype.hpp"

namespace baton::kernels {

inline constexpr int panel_rows = 16;

constexpr int divide_up(int count, int unit) {
  return (count + unit - 1) / unit;
}

// Every dimension that a kernel sees is padded with zeros to whole panels.
constexpr int padded(int count) {
  return divide_up(count, panel_rows) * panel_rows;
}

// A scaled (quantized) matrix has scales for each panel and each run of this many columns. scaled_fp8 has one
// f32 for the whole panel. mxfp4 has an E8M0 for each row, and int8 and int4 have a bf16 for each row.
inline constexpr int scale_columns = 32;

constexpr std::size_t row_scale_bytes(Dtype dtype) {
  if (dtype == Dtype::mxfp4) return 1;
  return is_integer(dtype) ? 2 : 0;
}

constexpr std::size_t scale_bytes(Dtype dtype, int columns) {
  return (dtype == Dtype::scaled_fp8 ? sizeof(float) : row_scale_bytes(dtype) * panel_rows) *
         (columns / scale_columns);
}

// How many neighbouring columns of a row lie together in a panel.
constexpr int word_columns(Dtype dtype) {
  if (has_four_bits(dtype)) return 8;
  if (dtype == Dtype::int8) return 4;
  return dtype == Dtype::f32 || dtype == Dtype::f16 ? 1 : 2;
}

// A view; it owns nothing.
struct Matrix {
  const std::byte* data = nullptr;
  Dtype dtype = Dtype::f32;
  int rows = 0;
  int columns = 0;
  std::size_t panel_stride = 0;  // In bytes.
  const std::byte* scales = nullptr;
  std::size_t scale_stride = 0;  // In bytes.

  // A matrix with no gaps between its panels. Its scales follow its values.
  static constexpr Matrix dense(const std::byte* data, Dtype dtype, int rows, int columns) {
    const std::size_t stride = bytes_of(dtype, columns) * panel_rows;
    const std::byte* scales = is_scaled(dtype) ? data + stride * (rows / panel_rows) : nullptr;
    return {data, dtype, rows, columns, stride, scales, scale_bytes(dtype, columns)};
  }

  static constexpr std::size_t dense_bytes(Dtype dtype, int rows, int columns) {
    return bytes_of(dtype, columns) * rows + scale_bytes(dtype, columns) * (rows / panel_rows);
  }

  // The element's offset, in bytes from `data`.
  constexpr std::size_t offset(int row, int column) const {
    const std::size_t word = word_columns(dtype);
    const std::size_t index = column;
    const std::size_t in_panel = (index / word * panel_rows + row % panel_rows) * word + index % word;
    return row / panel_rows * panel_stride + bytes_of(dtype, in_panel);
  }

  // The offset of the element's scale, in bytes from `scales`.
  constexpr std::size_t scale_offset(int row, int column) const {
    const std::size_t lane = row % panel_rows * row_scale_bytes(dtype);
    return row / panel_rows * scale_stride + scale_bytes(dtype, column) + lane;
  }

  // Not for int8 and int4, where a weight depends on its whole block.
  float at(int row, int column) const;
  // For every type. `values` has room for exactly one row.
  void read_row(int row, std::span<float> values) const;

  // `first` and `count` are multiples of `panel_rows`. For a column range of a scaled matrix they are
  // multiples of `scale_columns`.
  constexpr Matrix row_range(int first, int count) const {
    return {data + offset(first, 0),         dtype,       count, columns, panel_stride,
            scales + scale_offset(first, 0), scale_stride};
  }
  Matrix column_range(int first, int count) const;
};

// Writes one whole row, given as consecutive elements of the matrix's type. `storage` is the writable `data`.
void pack_row(const Matrix& matrix, std::byte* storage, int row, std::span<const std::byte> elements);

}  // namespace baton::kernels
