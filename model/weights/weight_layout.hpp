// Where each weight lies in the packed image, and which of the checkpoint's tensors fill it. The layout
// depends only on the spec, so the packer and the ranks work it out separately.
//
// A slice of a column-parallel matrix is a run of its panels, and a slice of a row-parallel matrix is the
// same run of columns in every panel. So one image serves every TP size.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kernels/ops/matrix.hpp"
#include "model/spec/spec.hpp"
#include "model/weights/checkpoint.hpp"

namespace baton::model {

// How one dimension of a tensor is padded, interleaved or picked from. Of each `period` indices, the `run`
// from `skip` on are kept. Each run starts `stride` after the one before, and the first at `start`. For
// example, {.size = 64, .run = 16, .stride = 32} packs indices 0-15 at 0, 16-31 at 32, and so on, which
// leaves gaps for another tensor's panels. Only the indices in [from, until) are taken, and they count from
// `from`.
struct Axis {
  int size = 0;  // In the checkpoint.
  int run = size;
  int stride = run;
  int start = 0;
  int period = run;
  int skip = 0;
  int from = 0;
  int until = size;

  int place_in_run(int index) const { return (index - from) % period - skip; }
  bool keeps(int index) const {
    return index >= from && index < until && place_in_run(index) >= 0 && place_in_run(index) < run;
  }
  int packed_index(int index) const { return start + (index - from) / period * stride + place_in_run(index); }
};

// A matrix's place in the image. The offset is in bytes, and sizes are padded.
struct MatrixSlot {
  std::size_t offset = 0;
  kernels::MatrixType type;
  int rows = 0;
  int columns = 0;

  kernels::Matrix in(const std::byte* image) const {
    return kernels::Matrix::dense(image + offset, type, rows, columns);
  }
};

// Some rows of one matrix, in a tensor that stacks a matrix for each expert.
struct StackRows {
  int matrices = 0;
  int rows = 0;  // Of each matrix.
  int matrix = 0;
  int first = 0;
  int step = 1;

  // Where the `row`-th of these rows is, among the rows of all the matrices.
  std::uint64_t index(int row) const {
    return static_cast<std::uint64_t>(matrix) * rows + first + row * step;
  }
};

struct MatrixSource {
  std::string module;  // What a quantization config calls it. Empty for a tensor that is never quantized.
  Use use = Use::unquantized;
  WeightFormat format;
  WantedTensor values;
  std::optional<WantedTensor> scales;
  std::optional<WantedTensor> zero_points;
  std::optional<WantedTensor> global_scale;
  Axis rows;
  Axis columns;
  MatrixSlot slot;
  bool follows_spec = false;  // Its slot has the spec's `weight_dtype`.
  // Each run of rows is transposed by itself, into as many rows as the tensor has columns.
  bool transposes = false;
  std::optional<StackRows> stack;
  bool has_transposed_stack = false;  // The tensor is [matrices, columns, rows].
};

// A tensor that is stored as f32, with all its elements in order.
struct VectorSource {
  WantedTensor values;
  Axis axis;
  std::size_t offset = 0;
  int index_end = 0;  // Unless 0, the elements are indices, and must be below this.
  float addend = 0;
  std::optional<StackRows> stack;  // With one element for each row.
};

// The image starts with the spec, and the weights start here. They follow at least `digest_zeros` zeros,
// which are part of the digest that names stored pages: any other number would turn all stored pages into
// misses.
inline constexpr std::size_t cache_line_bytes = 64;
inline constexpr std::size_t digest_zeros = 16;
inline constexpr std::size_t first_weight_offset =
    (sizeof(Spec) + digest_zeros + cache_line_bytes - 1) / cache_line_bytes * cache_line_bytes;

struct WeightLayout {
  std::vector<MatrixSource> matrix_sources;
  std::vector<VectorSource> vector_sources;
  std::size_t bytes = first_weight_offset;  // The size of the image.

  // The checkpoint's tensors that the sources read, each listed once.
  std::vector<WantedTensor> tensors() const;
  // The size of those tensors, in their usual types.
  std::uint64_t checkpoint_bytes() const;
};

// The forward pass decides the layout, so model/forward/decoder.cpp defines this function.
WeightLayout weight_layout(const Spec& spec);

// The layout if the LM head is a module of its own, as it is to a quantization config.
WeightLayout untied_layout(Spec spec);

}  // namespace baton::model
