// The scales and zero points of one quantized matrix of a checkpoint.
#pragma once

#include "model/weights/weight_layout.hpp"
#include "model/weights/whole_tensor.hpp"

namespace baton::model {

// A row is numbered as in the checkpoint's matrix.
class StoredScales {
 public:
  // Throws std::runtime_error for a scale that is not finite, or a global scale that cannot be used.
  StoredScales(const TensorSource& checkpoint, const MatrixSource& source);

  // The weight that a code's value stands for.
  float weight(int row, int column, float code) const;

  // Writes a row's scales and zero points into the packed matrix. `scales` is its writable `scales`.
  void pack_row(int row, const kernels::Matrix& matrix, int packed_row, std::byte* scales) const;

 private:
  int block_row(int row) const { return format_.block_rows == 0 ? 0 : row / format_.block_rows; }
  int block_column(int column) const {
    return format_.block_columns == 0 ? 0 : column / format_.block_columns;
  }
  int zero_point(int row, int column) const;

  const MatrixSource& source_;
  const WeightFormat& format_;
  WholeTensor scales_;
  WholeTensor zero_points_;
  float global_scale_ = 1;  // As kernels::with_global_scale() takes it.
};

}  // namespace baton::model
