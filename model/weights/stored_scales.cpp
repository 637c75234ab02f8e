#include "model/weights/stored_scales.hpp"

#include <fmt/core.h>

#include <cstring>
#include <stdexcept>

namespace baton::model {
namespace {

using kernels::Dtype;

// compressed-tensors divides by its global scale, and ModelOpt multiplies.
float read_global_scale(const TensorSource& checkpoint, const MatrixSource& source,
                        const WantedTensor& wanted) {
  constexpr float largest_factor = 0x1p30F;  // Far above any real model's, and no kernel overflows with it.
  const float value = WholeTensor(checkpoint, wanted, source.stack).at(0, 0);
  const bool divides = source.format.convention == Convention::compressed_tensors;
  if (divides ? value < 1 / largest_factor : value < 0 || value > largest_factor)
    throw std::runtime_error(fmt::format("tensor {} holds {}, which is no usable scale", wanted.name, value));
  return divides ? -value : value;
}

}  // namespace

StoredScales::StoredScales(const TensorSource& checkpoint, const MatrixSource& source)
    : source_(source), format_(source.format) {
  if (source.scales) scales_ = WholeTensor(checkpoint, *source.scales, source.stack);
  if (source.zero_points) zero_points_ = WholeTensor(checkpoint, *source.zero_points, source.stack);
  if (source.global_scale) global_scale_ = read_global_scale(checkpoint, source, *source.global_scale);
}

float StoredScales::weight(int row, int column, float code) const {
  const float scale = scales_.at(block_row(row), block_column(column));
  return (code - static_cast<float>(zero_point(row, column))) *
         kernels::with_global_scale(scale, global_scale_);
}

void StoredScales::pack_row(int row, const kernels::Matrix& matrix, int packed_row, std::byte* scales) const {
  const int step = matrix.dtype == Dtype::nvfp4 ? kernels::nvfp4_columns : 1 << matrix.groups.log2_columns;
  const Dtype scale_dtype = matrix.dtype == Dtype::scaled_fp8 ? Dtype::f32 : matrix.groups.scale_dtype();
  for (int column = 0; column < source_.columns.size; column += step) {
    const int packed_column = source_.columns.packed_index(column);
    std::byte* scale = scales + matrix.scale_offset(packed_row, packed_column);
    if (kernels::is_e2m1(matrix.dtype)) {
      *scale = *scales_.element(row, block_column(column));
    } else {
      kernels::store_element(scale_dtype, scales_.at(block_row(row), block_column(column)), scale);
    }
    if (format_.has_zero_points)
      scales[matrix.zero_point_offset(packed_row, packed_column)] =
          static_cast<std::byte>(zero_point(row, column));
    if (matrix.dtype == Dtype::nvfp4) {
      std::memcpy(scales + matrix.record_offset(packed_row, packed_column) + kernels::nvfp4_global_offset,
                  &global_scale_, sizeof global_scale_);
    }
  }
}

// Packed zero points are offset like the codes, and a word holds those of neighbouring rows.
int StoredScales::zero_point(int row, int column) const {
  if (!format_.has_zero_points) return 0;
  if (zero_points_.type() == Stored::i8)
    return std::to_integer<std::int8_t>(*zero_points_.element(block_row(row), block_column(column)));
  const int bits = format_.codes == Codes::int4 ? 4 : 8;
  const int word_rows = 32 / bits;
  std::uint32_t word = 0;
  std::memcpy(&word, zero_points_.element(row / word_rows, block_column(column)), sizeof word);
  return static_cast<int>(word >> row % word_rows * bits & ((1U << bits) - 1)) - (1 << (bits - 1));
}

}  // namespace baton::model
