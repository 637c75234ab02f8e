// Where each weight lies in the packed image, and which of the checkpoint's tensors fill it. It follows from
// the spec alone, so the packer and the ranks work it out separately.
//
// A slice of a column-parallel matrix is a run of its panels, and a slice of a row-parallel one is the same
// run of columns in every panel. So one image serves every TP size.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "model/spec.hpp"

namespace baton::model {

// The unit in which the MLP's inner dimension is dealt into slices.
inline constexpr int mlp_block_columns = 32;

// A packed matrix of the spec's `weight_dtype`. Offsets are in bytes and sizes are padded.
struct MatrixSlot {
  std::size_t offset = 0;
  int rows = 0;
  int columns = 0;
};

// Plain f32. The size is 0 where the model has no such weight.
struct VectorSlot {
  std::size_t offset = 0;
  int size = 0;
};

struct LinearSlot {
  MatrixSlot matrix;
  VectorSlot bias;
};

struct LayerSlots {
  VectorSlot attention_norm;
  LinearSlot query;
  LinearSlot key;
  LinearSlot value;
  VectorSlot query_norm;
  VectorSlot key_norm;
  LinearSlot attention_output;
  VectorSlot mlp_norm;
  LinearSlot gate_up;  // Their panels alternate.
  LinearSlot down;
};

// How one dimension of a tensor is padded or interleaved: each run of `run` indices starts `stride` after
// the one before, and the first at `start`.
struct Axis {
  int size = 0;  // In the checkpoint.
  int run = 1;
  int stride = 1;
  int start = 0;

  int packed_index(int index) const { return start + index / run * stride + index % run; }
};

struct MatrixSource {
  std::string tensor;
  Axis rows;
  Axis columns;
  MatrixSlot slot;
};

struct VectorSource {
  std::string tensor;
  Axis axis;
  VectorSlot slot;
};

struct WeightLayout {
  MatrixSlot embedding;
  std::vector<LayerSlots> layers;
  VectorSlot final_norm;
  MatrixSlot head;  // The embedding, when they are tied.

  std::vector<MatrixSource> matrix_sources;
  std::vector<VectorSource> vector_sources;
  std::size_t bytes = 0;  // Of the image, which starts with the spec.
};

WeightLayout weight_layout(const Spec& spec);

}  // namespace baton::model
