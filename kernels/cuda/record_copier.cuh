// Copies the scales of a rowwise type to shared memory, for each step of a GEMM's pipeline in turn.
// tile_scales.cuh describes the records.
#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/tile_scales.cuh"

namespace baton::kernels::cuda {

// A step has `Depth` tiles, and each of its runs of 32 columns has four lanes. Two lanes copy the run's
// scales, and two their remainders. The first also copies the zero points.
template <Dtype Type, int Depth>
class RecordCopier {
 public:
  RecordCopier() = default;

  // `first_column` is a multiple of a step's columns.
  __device__ RecordCopier(ScaleGroups groups, int first_column, bool has_run)
      : column_(groups.skipped_columns + first_column + own_run() * scale_columns),
        log2_columns_(groups.log2_columns),
        record_bytes_(static_cast<int>(groups.record_bytes(Type))),
        zero_points_offset_(static_cast<int>(groups.zero_points_offset())),
        has_part_(own_part() < TileScales<Type>::remainders_offset || groups.has_f32_scales),
        has_zero_points_(groups.has_zero_points) {
    const int edges = (groups.skipped_columns | 1 << groups.log2_columns) / scale_columns | step_runs;
    sharing_ = (edges & -edges) - 1;
    copies_ = has_run && (own_run() & sharing_) == 0;
  }

  // Runs of a step whose numbers differ only in these bits have the same record.
  __device__ int sharing() const { return sharing_; }

  // `staged` is the stage's place for the warp's scales, and `records` are those of the lane's panel.
  __device__ void start_copies(std::byte* staged, const std::byte* records, int columns_left) {
    const bool exists = own_run() * scale_columns < columns_left;
    const std::byte* record = offset_by(records, column_ >> log2_columns_, record_bytes_);
    staged += lane_index() / 4 * TileScales<Type>::run_bytes;
    if (copies_) start_copy(staged + own_part(), record + own_part(), exists && has_part_);
    if (is_rowwise_integer(Type) && copies_ && own_part() == 0) {
      start_copy(staged + TileScales<Type>::zero_points_offset, record + zero_points_offset_,
                 exists && has_zero_points_);
    }
    column_ += step_runs * scale_columns;
  }

 private:
  static constexpr int step_runs = Depth * tile_columns / scale_columns;

  __device__ static int own_run() { return lane_index() / 4 % step_runs; }
  __device__ static int own_part() { return lane_index() % 4 * 16; }

  int column_ = 0;  // Of the lane's run, from the start of the matrix's first group.
  int log2_columns_ = 0;
  int record_bytes_ = 0;
  int zero_points_offset_ = 0;
  bool has_part_ = false;
  bool has_zero_points_ = false;
  int sharing_ = 0;
  bool copies_ = false;
};

}  // namespace baton::kernels::cuda
