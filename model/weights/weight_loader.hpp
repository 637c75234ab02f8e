// The weight loader, which gives a rank its shard of each weight that a layer asks for. Weights lie in the
// packed image in the order in which they are asked for. So the same calls without a device give the image's
// layout, and the memory that a rank needs.
#pragma once

#include <optional>
#include <string>

#include "kernels/device.hpp"
#include "model/spec/shard.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::model {

// An axis, and its size once packed.
struct Dimension {
  Axis axis;
  int packed = 0;
};

Dimension padded_dimension(int size, int unit = kernels::panel_rows);
// Each head is padded to whole panels, so that no panel belongs to two ranks.
Dimension of_heads(int heads, int head_dim);
// Only `count` channels of each head, from `first` on.
Dimension part_of_heads(int heads, int head_dim, int first, int count);

// A rank's shard of a packed matrix. An unset range means all rows, or all columns.
struct Share {
  std::optional<Range> rows;
  std::optional<Range> columns;
};

struct Linear {
  kernels::Matrix matrix;
  const float* bias = nullptr;
};

class WeightLoader {
 public:
  // `operands` is the type of the activations that the matrices will be multiplied with.
  WeightLoader(const Spec& spec, kernels::Device* device, const std::byte* image,
               kernels::Dtype operands = kernels::Dtype::f32);

  // Loads `module`.weight.
  kernels::Matrix matrix(const std::string& module, Use use, const Dimension& rows, const Dimension& columns,
                         const Share& share = {});
  // Loads `module`.weight and `module`.bias. A rank gets the part of the bias for its rows.
  Linear linear(const std::string& module, const Dimension& rows, const Dimension& columns,
                const Share& share, bool has_bias, Use use = Use::projection);
  // `addend` is added to each weight, in f32.
  kernels::Norm norm(const std::string& module, int size, float addend = 0);
  // Loads any unquantized tensor as f32. `elements` runs over all its elements, flattened.
  const float* vector(const std::string& tensor, std::vector<std::uint64_t> shape, const Dimension& elements,
                      std::optional<Range> share = {}, float addend = 0);

  // For a tensor that published checkpoints keep in f32.
  kernels::Matrix f32_matrix(const std::string& tensor, const Dimension& rows, const Dimension& columns);
  // Also for an f32 tensor. `elements` runs over all its elements, flattened.
  const float* f32_vector(const std::string& tensor, std::vector<std::uint64_t> shape,
                          const Dimension& elements, std::optional<Range> share = {});
  const float* indices(const std::string& tensor, int rows, int columns, int end);

  // The separate steps of matrix(), for a matrix that several tensors fill (such as gate and up) or that is
  // transposed.
  kernels::MatrixType dtype_for(const std::string& module, Use use, const Axis& columns) const;
  // The type for a projection that `fill` transposes. Scales would not survive that, so a quantized
  // projection is dequantized.
  kernels::Dtype transposed_dtype(const std::string& module) const;
  MatrixSlot reserve(kernels::MatrixType type, int rows, int columns);
  void fill(const MatrixSlot& slot, const std::string& module, Use use, const Axis& rows, const Axis& columns,
            bool transposes = false);
  // For an expert's `module` that lies in `tensor`, which stacks the experts' matrices. Unless the tensor is
  // quantized, it may hold them transposed.
  void fill_from_stack(const MatrixSlot& slot, const std::string& module, const std::string& tensor,
                       const StackRows& stack, const Axis& rows, const Axis& columns, bool is_transposed);
  kernels::Matrix place(const MatrixSlot& slot, const Share& share = {});

  // The same steps for a bias.
  std::size_t reserve_floats(int count);
  void fill_bias(std::size_t offset, const std::string& module, const Axis& rows);
  void fill_bias_from_stack(std::size_t offset, const std::string& tensor, const StackRows& stack,
                            const Axis& rows);
  const float* place_floats(std::size_t offset, Range share);

  const Spec& spec() const { return spec_; }
  kernels::Dtype operands() const { return operands_; }
  const std::byte* image() const { return image_; }
  std::size_t placed_bytes() const { return placed_bytes_; }
  WeightLayout layout() && { return std::move(layout_); }

 private:
  kernels::Matrix place_for(kernels::Dtype operands, const MatrixSlot& slot, const Share& share);
  std::size_t reserve_bytes(std::size_t bytes);
  std::vector<Stored> unquantized_types() const;
  void add_matrix(MatrixSource source);
  const float* add_vector(VectorSource source, int packed, std::optional<Range> share);

  const Spec& spec_;
  kernels::Device* device_;
  const std::byte* image_;
  kernels::Dtype operands_;
  WeightLayout layout_;
  std::size_t placed_bytes_ = 0;
};

}  // namespace baton::model
