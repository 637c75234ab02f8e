// How a quantized matrix stores its scales. Each panel has one record for each group of columns.
//
//   scaled_fp8    an f32 for the whole panel
//   mxfp4         an E8M0 for each row
//   int8, int4    a bf16 for each row
//   nvfp4         an E4M3 for each row of 16 columns, the same for the next 16, and the global scale
//   rowwise_*     a bf16 or an f32 for each row, and then perhaps an int8 zero point for each row
//
// A group has 32 columns, except in the rowwise types, whose groups are as wide as the checkpoint's.
#pragma once

#include "kernels/ops/dtype.hpp"

namespace baton::kernels {

inline constexpr int panel_rows = 16;

// The columns of the narrowest group. A quantized matrix is cut only at multiples of this.
inline constexpr int scale_columns = 32;

inline constexpr int nvfp4_columns = 16;
// Where nvfp4's global scale lies in a record. It is an f32, and each E4M3 is multiplied by it. A format that
// divides by its global scale stores it negated, since a multiplication by the reciprocal rounds differently.
inline constexpr std::size_t nvfp4_global_offset = std::size_t{scale_columns} / nvfp4_columns * panel_rows;

constexpr float with_global_scale(float scale, float global) {
  return global < 0 ? scale / -global : scale * global;
}

struct ScaleGroups {
  static constexpr std::uint8_t log2_of_whole_row = 30;

  std::uint8_t log2_columns = 5;
  bool has_f32_scales = false;
  bool has_zero_points = false;
  // A range of a matrix's columns may start inside a group. This many of the group's columns lie before it.
  int skipped_columns = 0;

  constexpr Dtype scale_dtype() const { return has_f32_scales ? Dtype::f32 : Dtype::bf16; }

  // The size of one row's scale. It is 0 if the rows of a panel share their scale.
  constexpr std::size_t row_bytes(Dtype dtype) const {
    if (dtype == Dtype::mxfp4 || dtype == Dtype::nvfp4) return 1;
    return is_integer(dtype) || is_rowwise(dtype) ? element_bytes(scale_dtype()) : 0;
  }

  constexpr std::size_t zero_points_offset() const { return element_bytes(scale_dtype()) * panel_rows; }

  constexpr std::size_t record_bytes(Dtype dtype) const {
    if (dtype == Dtype::scaled_fp8) return sizeof(float);
    if (dtype == Dtype::nvfp4) return nvfp4_global_offset + sizeof(float);
    return (row_bytes(dtype) + (has_zero_points ? 1 : 0)) * panel_rows;
  }

  // The offset of a column's record from that of the first column.
  constexpr std::size_t offset(Dtype dtype, int column) const {
    return record_bytes(dtype) * ((skipped_columns + column) >> log2_columns);
  }

  // The size of all a panel's records.
  constexpr std::size_t panel_bytes(Dtype dtype, int columns) const {
    return columns == 0 ? 0 : offset(dtype, columns - 1) + record_bytes(dtype);
  }

  // The groups of the columns from `column` on.
  constexpr ScaleGroups from(int column) const {
    return {log2_columns, has_f32_scales, has_zero_points,
            (skipped_columns + column) & ((1 << log2_columns) - 1)};
  }

  bool operator==(const ScaleGroups&) const = default;
};

// The size of a panel's scales for some columns. Not for the rowwise types.
constexpr std::size_t scale_bytes(Dtype dtype, int columns) {
  return ScaleGroups{}.record_bytes(dtype) * (columns / scale_columns);
}

}  // namespace baton::kernels
