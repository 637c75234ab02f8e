// int8 and int4 weights, which only CPUs take.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/ops/quantize.hpp"
#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

constexpr std::array integer_types{Dtype::int8, Dtype::int4};

struct Quantized {
  Quantized(Dtype dtype, const Table& table)
      : storage(Matrix::dense_bytes(dtype, table.rows, table.width)),
        matrix(Matrix::dense(storage.data(), dtype, table.rows, table.width)) {
    for (int row = 0; row < table.rows; ++row) {
      const auto values = std::span(table.values).subspan(std::size_t{1} * row * table.width, table.width);
      quantize_row(matrix, storage.data(), row, values);
    }
  }

  std::vector<std::byte> storage;
  Matrix matrix;
};

std::vector<float> gemm_on(Device& device, Gemm op, Table input) {
  Table output(input.rows, op.weights.rows, 0);
  op.input = input.view();
  op.output = output.view();
  device.gemm({&op, 1});
  return output.values;
}

// From the definition of the Hadamard matrix: an entry is -1 where its two indices share an odd number of
// bits.
void rotate(std::span<float> block) {
  const std::vector<float> before(block.begin(), block.end());
  for (unsigned row = 0; row < scale_columns; ++row) {
    double sum = 0;
    for (unsigned column = 0; column < scale_columns; ++column)
      sum += std::popcount(row & column) % 2 == 0 ? before[column] : -before[column];
    block[row] = static_cast<float>(sum);
  }
}

// Inputs whose rotated blocks are whole numbers that reach 127, times a power of two, so 8 bits hold them
// exactly.
Table exact_in_8_bits(int tokens, int columns) {
  Table table(tokens, columns, 127);
  for (std::size_t first = 0; first < table.values.size(); first += scale_columns) {
    const auto block = std::span(table.values).subspan(first, scale_columns);
    block[random_engine()() % scale_columns] = first % 3 == 0 ? -127 : 127;
    const int exponent = -10 - static_cast<int>(random_engine()() % 4);
    for (float& value : block) value = std::ldexp(std::round(value), exponent);
    rotate(block);
  }
  return table;
}

TEST_CASE("a block's error is that of its own step, at any magnitude and with an outlier") {
  for (const Dtype dtype : integer_types) {
    for (const float magnitude : {0.0F, 1e-20F, 1.0F, 1e30F}) {
      Table table(panel_rows, 2 * scale_columns, magnitude);
      table.values[40] = 100 * magnitude;
      const Quantized quantized(dtype, table);
      std::vector<float> row(table.width);
      for (int block = 0; block < 2 * table.rows; ++block) {
        quantized.matrix.read_row(block / 2, row);
        double errors = 0;
        std::vector<float> values(scale_columns);
        for (int column = 0; column < scale_columns; ++column) {
          values[column] = table.values[block * scale_columns + column];
          errors += std::pow(row[block % 2 * scale_columns + column] - values[column], 2);
        }
        // Rotation keeps lengths but for a constant factor, and a rotated value errs by at most half a step.
        rotate(values);
        const double largest = std::max(std::ranges::max(values), -std::ranges::min(values));
        CHECK(std::sqrt(errors) <= largest / (zero_point(dtype) - 1) / 2);
      }
    }
  }
}

TEST_CASE("integer GEMMs are exact for inputs that fit 8 bits, sliced and with SwiGLU") {
  constexpr int columns = 19 * scale_columns;
  constexpr std::array slice_ends{32, 32, 128, columns};
  for (const Dtype dtype : integer_types) {
    const Quantized weights(dtype, Table(6 * panel_rows, scale_columns + columns, 0.2F));
    const Matrix share = weights.matrix.column_range(scale_columns, columns);
    for (const int tokens : {1, 2, 3, 4, 5, 6, 23}) {
      const Table input = exact_in_8_bits(tokens, columns);
      for (const Gemm& op : {Gemm{.weights = share, .slice_ends = slice_ends},
                             Gemm{.weights = share, .swiglu = true, .glu = {.limit = 2}}}) {
        const std::vector<float> expected = gemm_on(reference_device(), op, input);
        for_each_instruction_set([&](const cpu::InstructionSet& instructions) {
          CAPTURE(tokens);
          check_close(gemm_on(*cpu::make_device(instructions, 2, Precision::fastest), op, input), expected,
                      sum_tolerance);
        });
      }
    }
  }
}

TEST_CASE("in f32, integer weights round no input") {
  for (const Dtype dtype : integer_types) {
    const Quantized weights(dtype, Table(5 * panel_rows, 7 * scale_columns));
    const Table input(9, weights.matrix.columns);
    const Gemm op{.weights = weights.matrix};
    for_each_instruction_set([&](const cpu::InstructionSet& instructions) {
      check_close(gemm_on(*cpu::make_device(instructions, 1, Precision::f32), op, input),
                  gemm_on(reference_device(), op, input), sum_tolerance);
    });
  }
}

TEST_CASE("every instruction set gives the same bits for integer weights") {
  for (const Dtype dtype : integer_types) {
    const Quantized weights(dtype, Table(4 * panel_rows, 21 * scale_columns));
    const Table input(19, weights.matrix.columns);
    const Gemm op{.weights = weights.matrix, .swiglu = true};
    const std::vector<float> best = gemm_on(*make_cpu_device(1, Precision::fastest), op, input);
    for_each_instruction_set([&](const cpu::InstructionSet& instructions) {
      CHECK(gemm_on(*cpu::make_device(instructions, 1, Precision::fastest), op, input) == best);
    });
  }
}

TEST_CASE("the largest integer products do not saturate, and a block of zeros adds nothing") {
  for (const Dtype dtype : integer_types) {
    for (const std::byte code : {std::byte{0}, std::byte{0xff}}) {
      check::RandomMatrix weights(random_engine(), dtype, panel_rows, 2 * scale_columns);
      std::fill_n(weights.storage.begin(), weights.matrix.panel_stride, code);
      // A block that has only its first value rotates to 32 of the largest code.
      Table input(8, weights.matrix.columns, 0);
      for (int token = 0; token < input.rows; ++token) input.view().row(token)[0] = token % 2 == 0 ? 1 : -1;
      const Gemm op{.weights = weights.matrix};
      for_each_instruction_set([&](const cpu::InstructionSet& instructions) {
        check_close(gemm_on(*cpu::make_device(instructions, 1, Precision::fastest), op, input),
                    gemm_on(reference_device(), op, input), sum_tolerance);
      });
    }
  }
}

}  // namespace
}  // namespace baton::kernels::testing
