#include "model/weights/weight_loader.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace baton::model {
namespace {

using kernels::divide_up;
using kernels::Dtype;
using kernels::Matrix;
using kernels::padded;

std::vector<Stored> f32_first() {
  return {Stored::f32, Stored::bf16, Stored::f16};
}

std::vector<std::uint64_t> shape_of(int rows, int columns) {
  return {static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(columns)};
}

// In the packed form, a scale must cover whole panels and whole runs of columns.
void require_whole_scales(const MatrixSource& source) {
  const Axis& rows = source.rows;
  const bool splits_panels =
      rows.run < rows.size && (rows.run | rows.period | rows.skip) % kernels::panel_rows != 0;
  if (!splits_panels && source.columns.run % kernels::scale_columns == 0) return;
  throw std::runtime_error(
      fmt::format("tensor {} is quantized, so config.json must make its sizes multiples of {}",
                  source.values.name, kernels::scale_columns));
}

}  // namespace

Dimension padded_dimension(int size, int unit) {
  return {{size}, divide_up(size, unit) * unit};
}

Dimension of_heads(int heads, int head_dim) {
  return part_of_heads(heads, head_dim, 0, head_dim);
}

Dimension part_of_heads(int heads, int head_dim, int first, int count) {
  return {
      {.size = heads * head_dim, .run = count, .stride = padded(count), .period = head_dim, .skip = first},
      heads * padded(count)};
}

WeightLoader::WeightLoader(const Spec& spec, kernels::Device* device, const std::byte* image, Dtype operands)
    : spec_(spec), device_(device), image_(image), operands_(operands) {}

Matrix WeightLoader::matrix(const std::string& module, Use use, const Dimension& rows,
                            const Dimension& columns, const Share& share) {
  const MatrixSlot slot = reserve(dtype_for(module, use, columns.axis), rows.packed, columns.packed);
  fill(slot, module, use, rows.axis, columns.axis);
  return place(slot, share);
}

Linear WeightLoader::linear(const std::string& module, const Dimension& rows, const Dimension& columns,
                            const Share& share, bool has_bias, Use use) {
  const Matrix weights = matrix(module, use, rows, columns, share);
  if (!has_bias) return {weights};
  const std::size_t bias = reserve_floats(rows.packed);
  fill_bias(bias, module, rows.axis);
  return {weights, place_floats(bias, share.rows.value_or(Range{0, rows.packed}))};
}

kernels::Norm WeightLoader::norm(const std::string& module, int size, float addend) {
  return {vector(module + ".weight", {static_cast<std::uint64_t>(size)}, padded_dimension(size), {}, addend),
          size, spec_.norm_epsilon};
}

const float* WeightLoader::vector(const std::string& tensor, std::vector<std::uint64_t> shape,
                                  const Dimension& elements, std::optional<Range> share, float addend) {
  const WantedTensor values{tensor, std::move(shape), unquantized_types()};
  return add_vector({.values = values, .axis = elements.axis, .addend = addend}, elements.packed, share);
}

Matrix WeightLoader::f32_matrix(const std::string& tensor, const Dimension& rows, const Dimension& columns) {
  const MatrixSlot slot = reserve(Dtype::f32, rows.packed, columns.packed);
  const WantedTensor values{tensor, shape_of(rows.axis.size, columns.axis.size), f32_first()};
  layout_.matrix_sources.push_back({values, std::nullopt, rows.axis, columns.axis, slot});
  return place_for(Dtype::f32, slot, {});
}

const float* WeightLoader::f32_vector(const std::string& tensor, std::vector<std::uint64_t> shape,
                                      const Dimension& elements, std::optional<Range> share) {
  return add_vector({{tensor, std::move(shape), f32_first()}, elements.axis}, elements.packed, share);
}

const float* WeightLoader::indices(const std::string& tensor, int rows, int columns, int end) {
  const WantedTensor values{tensor, shape_of(rows, columns), {Stored::i64, Stored::i32}};
  return add_vector({.values = values, .axis = {rows * columns}, .index_end = end}, rows * columns, {});
}

Dtype WeightLoader::stored_dtype(Use use) const {
  if (use == Use::expert && spec_.has_fp4_experts) return Dtype::mxfp4;
  const bool may_be_fp8 = use != Use::unquantized && use != Use::vocabulary;
  return may_be_fp8 && spec_.has_fp8_projections ? Dtype::scaled_fp8 : spec_.weight_dtype;
}

// No block of integers may span two runs of columns, as the runs may belong to two ranks.
Dtype WeightLoader::dtype_for(const std::string& /*module*/, Use use, const Axis& columns) const {
  const Dtype stored = stored_dtype(use);
  const bool suits_integers =
      use != Use::unquantized && !kernels::is_scaled(stored) && columns.run % kernels::scale_columns == 0;
  if (spec_.quantization == Quantization::none || !suits_integers) return stored;
  // The LM head's errors go straight into the logits. GQA's values are 3% of SmolLM2-360M's weights, and in 4
  // bits they would cause 30% of its loss.
  const bool keeps_8_bits = use == Use::vocabulary || use == Use::value_projection;
  return spec_.quantization == Quantization::int4 && !keeps_8_bits ? Dtype::int4 : Dtype::int8;
}

Dtype WeightLoader::transposed_dtype(const std::string& /*module*/) const {
  return spec_.has_fp8_projections ? Dtype::f32 : spec_.weight_dtype;
}

MatrixSlot WeightLoader::reserve(Dtype dtype, int rows, int columns) {
  return {reserve_bytes(Matrix::dense_bytes(dtype, rows, columns)), dtype, rows, columns};
}

void WeightLoader::fill(const MatrixSlot& slot, const std::string& module, Use use, const Axis& rows,
                        const Axis& columns, bool transposes) {
  const bool is_packed = kernels::is_scaled(stored_dtype(use));
  MatrixSource source{.values = {module + ".weight", shape_of(rows.size, columns.size), unquantized_types()},
                      .rows = rows,
                      .columns = columns,
                      .slot = slot,
                      .follows_spec = !is_packed,
                      .transposes = transposes};
  if (is_packed) make_packed(source, module, stored_dtype(use));
  if (is_packed && kernels::is_scaled(slot.dtype)) require_whole_scales(source);
  layout_.matrix_sources.push_back(std::move(source));
}

void WeightLoader::fill_from_stack(const MatrixSlot& slot, const std::string& tensor, const StackRows& stack,
                                   const Axis& rows, const Axis& columns, bool is_transposed) {
  const auto stacked = [&](std::vector<std::uint64_t> shape) {
    shape.insert(shape.begin(), stack.matrices);
    return shape;
  };
  MatrixSource source{.rows = rows, .columns = columns, .slot = slot, .stack = stack};
  if (stored_dtype(Use::expert) == Dtype::mxfp4) {
    std::vector<std::uint64_t> shape = stacked(shape_of(stack.rows, columns.size / kernels::scale_columns));
    source.scales = {tensor + "_scales", shape, {Stored::u8, Stored::e8m0}};
    shape.push_back(kernels::scale_columns / 2);
    source.values = {tensor + "_blocks", shape, {Stored::u8}};
    require_whole_scales(source);
  } else {
    source.values = {
        tensor,
        stacked(is_transposed ? shape_of(columns.size, stack.rows) : shape_of(stack.rows, columns.size)),
        unquantized_types()};
    source.follows_spec = true;
    source.has_transposed_stack = is_transposed;
  }
  layout_.matrix_sources.push_back(std::move(source));
}

void WeightLoader::make_packed(MatrixSource& source, const std::string& module, Dtype dtype) const {
  const int rows = source.rows.size;
  const int columns = source.columns.size;
  const auto tiles = shape_of(divide_up(rows, fp8_tile), divide_up(columns, fp8_tile));
  source.values.types = {Stored::e4m3};
  if (dtype == Dtype::mxfp4) {
    source.values = {source.values.name, shape_of(rows, columns / 2), {Stored::i8}};
    source.scales = {module + ".scale", shape_of(rows, columns / kernels::scale_columns), {Stored::e8m0}};
  } else if (spec_.attention == AttentionKind::compressed) {
    source.scales = {module + ".scale", tiles, {Stored::e8m0, Stored::f32}};
  } else {
    source.scales = {module + ".weight_scale_inv", tiles, {Stored::f32, Stored::bf16, Stored::e8m0}};
  }
}

Matrix WeightLoader::place(const MatrixSlot& slot, const Share& share) {
  return place_for(operands_, slot, share);
}

Matrix WeightLoader::place_for(Dtype operands, const MatrixSlot& slot, const Share& share) {
  const Range rows = share.rows.value_or(Range{0, slot.rows});
  const Range columns = share.columns.value_or(Range{0, slot.columns});
  placed_bytes_ += Matrix::dense_bytes(slot.dtype, rows.count, columns.count);
  if (device_ == nullptr) return {};
  return device_->place_for(
      slot.in(image_).row_range(rows.first, rows.count).column_range(columns.first, columns.count), operands);
}

std::size_t WeightLoader::reserve_floats(int count) {
  return reserve_bytes(sizeof(float) * count);
}

void WeightLoader::fill_bias(std::size_t offset, const std::string& module, const Axis& rows) {
  const WantedTensor values{module + ".bias", {static_cast<std::uint64_t>(rows.size)}, unquantized_types()};
  layout_.vector_sources.push_back({values, rows, offset});
}

void WeightLoader::fill_bias_from_stack(std::size_t offset, const std::string& tensor, const StackRows& stack,
                                        const Axis& rows) {
  const WantedTensor values{tensor, shape_of(stack.matrices, stack.rows), unquantized_types()};
  layout_.vector_sources.push_back({.values = values, .axis = rows, .offset = offset, .stack = stack});
}

const float* WeightLoader::place_floats(std::size_t offset, Range share) {
  placed_bytes_ += sizeof(float) * share.count;
  if (device_ == nullptr) return nullptr;
  return device_->place(
      std::span(reinterpret_cast<const float*>(image_ + offset) + share.first, share.count));
}

std::size_t WeightLoader::reserve_bytes(std::size_t bytes) {
  const std::size_t offset = layout_.bytes;
  layout_.bytes += (bytes + cache_line_bytes - 1) / cache_line_bytes * cache_line_bytes;
  return offset;
}

std::vector<Stored> WeightLoader::unquantized_types() const {
  if (spec_.weight_dtype == Dtype::bf16) return {Stored::bf16, Stored::f16, Stored::f32};
  if (spec_.weight_dtype == Dtype::f16) return {Stored::f16, Stored::bf16, Stored::f32};
  return f32_first();
}

const float* WeightLoader::add_vector(VectorSource source, int packed, std::optional<Range> share) {
  source.offset = reserve_floats(packed);
  return place_floats(layout_.vector_sources.emplace_back(std::move(source)).offset,
                      share.value_or(Range{0, packed}));
}

}  // namespace baton::model
