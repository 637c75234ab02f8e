#include "model/weights/packing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "kernels/ops/quantize.hpp"
#include "model/weights/stored_scales.hpp"

namespace baton::model {
namespace {

using kernels::bytes_of;
using kernels::Dtype;

// Enough rows to need few system calls, and few enough to be still in cache when they are packed.
constexpr int rows_per_read = 64;

class MatrixPacker {
 public:
  MatrixPacker(const TensorSource& checkpoint, const MatrixSource& source, std::byte* image)
      : checkpoint_(checkpoint),
        source_(source),
        tensor_(checkpoint.find(source.values)),
        scales_(checkpoint, source),
        stack_(source.stack.value_or(StackRows{1, source.rows.size})),
        storage_(image + source.slot.offset),
        matrix_(source.slot.in(image)),
        padded_row_(bytes_of(matrix_.dtype, matrix_.columns)) {}

  void run() {
    if (source_.has_transposed_stack) return run_transposed();
    const std::size_t row_bytes =
        source_.values.elements() / stack_.matrices / stack_.rows * stored_bytes(tensor_.type);
    std::vector<std::byte> rows(rows_per_read * row_bytes * stack_.step);
    for (int first = 0; first < source_.rows.size; first += rows_per_read) {
      const int count = std::min(rows_per_read, source_.rows.size - first);
      const std::span piece = std::span(rows).first(((count - 1) * stack_.step + 1) * row_bytes);
      checkpoint_.read(tensor_, stack_.index(first) * row_bytes, piece);
      require_finite(source_.values.name, tensor_.type, piece);
      if (source_.format.codes == Codes::int8 && source_.format.packs_words) remove_offsets(piece);
      for (int row = first; row < first + count; ++row) {
        if (!source_.rows.keeps(row)) continue;
        pack_row(row, &rows[(row - first) * row_bytes * stack_.step]);
      }
    }
  }

 private:
  // Packed bytes are 128 above their codes.
  static void remove_offsets(std::span<std::byte> codes) {
    for (std::byte& code : codes) code ^= std::byte{0x80};
  }

  void run_transposed() {
    const WholeTensor matrix(checkpoint_, source_.values, stack_);
    const std::size_t element_bytes = stored_bytes(tensor_.type);
    std::vector<std::byte> elements(source_.columns.size * element_bytes);
    for (int row = 0; row < source_.rows.size; ++row) {
      for (int column = 0; column < source_.columns.size; ++column)
        std::memcpy(&elements[column * element_bytes], matrix.element(column, stored_row(row)),
                    element_bytes);
      pack_row(row, elements.data());
    }
  }

  int stored_row(int row) const { return stack_.first + row * stack_.step; }

  void pack_row(int row, const std::byte* elements) {
    if (kernels::is_integer(matrix_.dtype)) return quantize_row(row, elements);
    keeps_bits() ? copy_row(row, elements) : convert_row(row, elements);
  }

  // An integer matrix's columns come in whole blocks, so they have no padding.
  void quantize_row(int row, const std::byte* elements) {
    floats_.resize(matrix_.columns);
    kernels::load_elements(dtype_of(tensor_.type), elements, floats_);
    kernels::quantize_row(matrix_, storage_, source_.rows.packed_index(row), floats_);
  }

  bool keeps_bits() const {
    if (kernels::is_scaled(matrix_.dtype)) return true;
    return !source_.scales && !source_.transposes && dtype_of(tensor_.type) == matrix_.dtype;
  }

  void copy_row(int row, const std::byte* elements) {
    const Axis& columns = source_.columns;
    for (int column = 0; column < columns.size; column += columns.run) {
      std::memcpy(&padded_row_[bytes_of(matrix_.dtype, columns.packed_index(column))],
                  elements + bytes_of(matrix_.dtype, column), bytes_of(matrix_.dtype, columns.run));
    }
    kernels::pack_row(matrix_, storage_, source_.rows.packed_index(row), padded_row_);
    if (source_.scales)
      scales_.pack_row(stored_row(row), matrix_, source_.rows.packed_index(row),
                       storage_ + (matrix_.scales - matrix_.data));
  }

  void convert_row(int row, const std::byte* elements) {
    const Axis& rows = source_.rows;
    for (int column = 0; column < source_.columns.size; ++column) {
      const std::size_t offset =
          source_.transposes
              ? matrix_.offset(row / rows.period * source_.columns.size + column, rows.place_in_run(row))
              : matrix_.offset(rows.packed_index(row), source_.columns.packed_index(column));
      kernels::store_element(matrix_.dtype, weight_at(row, column, elements), storage_ + offset);
    }
  }

  float weight_at(int row, int column, const std::byte* elements) const {
    if (!source_.scales) return load_stored(tensor_.type, elements + column * stored_bytes(tensor_.type));
    const Dtype codes = source_.format.matrix_type().dtype;
    return scales_.weight(stored_row(row), column,
                          kernels::code_value(codes, elements[bytes_of(codes, column)], column));
  }

  const TensorSource& checkpoint_;
  const MatrixSource& source_;
  TensorSource::Tensor tensor_;
  StoredScales scales_;
  StackRows stack_;
  std::byte* storage_;
  kernels::Matrix matrix_;
  std::vector<std::byte> padded_row_;
  std::vector<float> floats_;
};

}  // namespace

void pack_vector(const TensorSource& checkpoint, const VectorSource& source, std::byte* image) {
  const WholeTensor tensor(checkpoint, source.values, source.stack);
  const StackRows stack = source.stack.value_or(StackRows{});
  for (int index = 0; index < source.axis.size; ++index) {
    if (!source.axis.keeps(index)) continue;
    if (!source.axis.keeps(index)) continue;
    float value = tensor.at(0, stack.first + index * stack.step);
    if (source.addend != 0) value += source.addend;  // Adding 0 would change the bits of -0.
    if (source.index_end > 0 && (value < 0 || value >= static_cast<float>(source.index_end))) {
      throw std::runtime_error(fmt::format("tensor {} holds {}, but config.json implies numbers from 0 to {}",
                                           source.values.name, value, source.index_end - 1));
    }
    kernels::store_element(Dtype::f32, value,
                           image + source.offset + sizeof(float) * source.axis.packed_index(index));
  }
}

void pack_matrix(const TensorSource& checkpoint, const MatrixSource& source, std::byte* image) {
  MatrixPacker(checkpoint, source, image).run();
}

}  // namespace baton::model
