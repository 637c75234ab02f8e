#include "model/weights/weight_loader.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "model/weights/quantized_tensors.hpp"

namespace baton::model {
namespace {

using kernels::divide_up;
using kernels::Dtype;
using kernels::Matrix;
using kernels::MatrixType;
using kernels::padded;

std::vector<Stored> f32_first() {
  return {Stored::f32, Stored::bf16, Stored::f16};
}

std::vector<std::uint64_t> shape_of(int rows, int columns) {
  return {static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(columns)};
}

// In the packed form, a scale covers whole runs of columns. In two types, one covers a whole panel.
void require_whole_scales(const MatrixSource& source) {
  const Axis& rows = source.rows;
  const Dtype dtype = source.slot.type.dtype;
  const bool shares_panels =
      (dtype == Dtype::scaled_fp8 || dtype == Dtype::nvfp4) && rows.start % kernels::panel_rows != 0;
  const int edges = (rows.run < rows.size ? rows.run | rows.period | rows.skip | rows.from : 0) |
                    (source.stack ? source.stack->first : 0);
  const bool splits_blocks =
      dtype == Dtype::scaled_fp8 && source.format.block_rows > 0 && edges % kernels::panel_rows != 0;
  if (!shares_panels && !splits_blocks && source.columns.run % kernels::scale_columns == 0) return;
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
  layout_.matrix_sources.push_back(
      {.values = values, .rows = rows.axis, .columns = columns.axis, .slot = slot});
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

// No block of integers may span two runs of columns, as the runs may belong to two ranks.
MatrixType WeightLoader::dtype_for(const std::string& module, Use use, const Axis& columns) const {
  if (const WeightFormat format = spec_.formats.of(module); format.is_quantized())
    return format.matrix_type();
  if (use == Use::unquantized && spec_.has_f32_routers) return Dtype::f32;
  const bool suits_integers = use != Use::unquantized && columns.run % kernels::scale_columns == 0;
  if (spec_.quantization == Quantization::none || !suits_integers) return spec_.weight_dtype;
  // The LM head's errors go straight into the logits. GQA's values are 3% of SmolLM2-360M's weights, and in 4
  // bits they would cause 30% of its loss.
  const bool keeps_8_bits = use == Use::vocabulary || use == Use::value_projection;
  return spec_.quantization == Quantization::int4 && !keeps_8_bits ? Dtype::int4 : Dtype::int8;
}

Dtype WeightLoader::transposed_dtype(const std::string& module) const {
  return spec_.formats.of(module).is_quantized() ? Dtype::f32 : spec_.weight_dtype;
}

MatrixSlot WeightLoader::reserve(MatrixType type, int rows, int columns) {
  return {reserve_bytes(Matrix::dense_bytes(type, rows, columns)), type, rows, columns};
}

void WeightLoader::fill(const MatrixSlot& slot, const std::string& module, Use use, const Axis& rows,
                        const Axis& columns, bool transposes) {
  add_matrix({.module = module,
              .use = use,
              .values = {module + ".weight", shape_of(rows.size, columns.size), unquantized_types()},
              .rows = rows,
              .columns = columns,
              .slot = slot,
              .follows_spec = true,
              .transposes = transposes});
}

void WeightLoader::fill_from_stack(const MatrixSlot& slot, const std::string& module,
                                   const std::string& tensor, const StackRows& stack, const Axis& rows,
                                   const Axis& columns, bool is_transposed) {
  std::vector<std::uint64_t> shape =
      is_transposed ? shape_of(columns.size, stack.rows) : shape_of(stack.rows, columns.size);
  shape.insert(shape.begin(), stack.matrices);
  add_matrix({.module = module,
              .use = Use::expert,
              .values = {tensor, shape, unquantized_types()},
              .rows = rows,
              .columns = columns,
              .slot = slot,
              .follows_spec = true,
              .stack = stack,
              .has_transposed_stack = is_transposed});
}

// `source` describes the module as if it were unquantized.
void WeightLoader::add_matrix(MatrixSource source) {
  if (const WeightFormat format = spec_.formats.of(source.module); format.is_quantized()) {
    use_format(source, format);
    if (kernels::is_scaled(source.slot.type.dtype)) require_whole_scales(source);
  }
  layout_.matrix_sources.push_back(std::move(source));
}

Matrix WeightLoader::place(const MatrixSlot& slot, const Share& share) {
  return place_for(operands_, slot, share);
}

Matrix WeightLoader::place_for(Dtype operands, const MatrixSlot& slot, const Share& share) {
  const Range rows = share.rows.value_or(Range{0, slot.rows});
  const Range columns = share.columns.value_or(Range{0, slot.columns});
  placed_bytes_ +=
      Matrix::dense_bytes({slot.type.dtype, slot.type.groups.from(columns.first)}, rows.count, columns.count);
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
