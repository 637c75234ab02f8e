#include "kernels/cpu/tile_probe.hpp"

#include <vector>

#include "kernels/ops/quantize.hpp"

namespace baton::kernels::cpu {
namespace {

constexpr int probe_columns = 2 * scale_columns;

// Of both signs, and different for rows and columns that trade places.
int probe_weight(int row, int column) {
  return (row * 7 + column * 3) % 31 - 15;
}

int probe_input(int token, int column) {
  return (token * 5 + column * 11) % 29 - 14;
}

std::vector<std::byte> probe_weights(Dtype dtype) {
  std::vector<std::byte> storage(Matrix::dense_bytes(dtype, strip_rows, probe_columns));
  const Matrix matrix = Matrix::dense(storage.data(), dtype, strip_rows, probe_columns);
  for (int row = 0; row < strip_rows; ++row) {
    for (int column = 0; column < probe_columns; ++column) {
      std::byte* element = &storage[matrix.offset(row, column)];
      if (dtype == Dtype::bf16) {
        store_element(dtype, static_cast<float>(probe_weight(row, column)), element);
        continue;
      }
      *element = static_cast<std::byte>(probe_weight(row, column) + zero_point(dtype));
      store_element(Dtype::bf16, 1, &storage[matrix.scales - matrix.data + matrix.scale_offset(row, column)]);
    }
  }
  return storage;
}

// A token's inputs in each form.
struct ProbeInputs {
  void fill(int token, Operand form) {
    const Dtype dtype = form == Operand::bf16 ? Dtype::bf16 : Dtype::f32;
    for (int column = 0; column < probe_columns; ++column) {
      const int value = probe_input(token, column);
      store_element(dtype, static_cast<float>(value), &elements[bytes_of(dtype, column)]);
      InputBlock& block = blocks[column / scale_columns];
      block.codes[column % scale_columns] = static_cast<std::int8_t>(value);
      block.scale = 1;
      block.offset -= value * zero_point(Dtype::int8);
    }
  }

  alignas(float) std::array<std::byte, bytes_of(Dtype::f32, probe_columns)> elements{};
  std::array<InputBlock, probe_columns / scale_columns> blocks{};
};

bool is_exact(const TileKernel& kernel, Dtype dtype) {
  const std::vector<std::byte> storage = probe_weights(dtype);
  const Matrix weights = Matrix::dense(storage.data(), dtype, strip_rows, probe_columns);
  Segment segment{.first_input = 0, .columns = probe_columns};
  for (int panel = 0; panel < strip_panels; ++panel) {
    segment.panels[panel] = weights.data + panel * weights.panel_stride;
    segment.scales[panel] = weights.scales + panel * weights.scale_stride;
  }
  std::array<ProbeInputs, max_tile_tokens> inputs;
  std::array<const void*, max_tile_tokens> rows{};
  for (int token = 0; token < kernel.tokens; ++token) {
    inputs[token].fill(token, kernel.inputs);
    rows[token] = dtype == Dtype::int8 ? static_cast<void*>(&inputs[token].blocks) : &inputs[token].elements;
  }
  // The second pass goes on from the sums of the first.
  TileSums sums;
  for (const bool continues : {false, true})
    kernel.multiply({dtype, kernel.tokens, strip_panels, rows, {&segment, 1}, continues}, sums.data());

  for (int token = 0; token < kernel.tokens; ++token) {
    for (int row = 0; row < strip_rows; ++row) {
      int sum = 0;
      for (int column = 0; column < probe_columns; ++column)
        sum += probe_weight(row, column) * probe_input(token, column);
      if (sums[token][row] != static_cast<float>(2 * sum)) return false;
    }
  }
  return true;
}

}  // namespace

bool multiplies_exactly(const Arithmetic& arithmetic) {
  return is_exact(arithmetic.narrow, Dtype::bf16) && is_exact(arithmetic.integer, Dtype::int8);
}

}  // namespace baton::kernels::cpu
