// int8 weights, which only CPUs take.
#include <algorithm>
#include <cmath>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

struct Quantized {
  explicit Quantized(const Table& table)
      : storage(Matrix::dense_bytes(Dtype::int8, table.rows, table.width)),
        matrix(Matrix::dense(storage.data(), Dtype::int8, table.rows, table.width)) {
    for (int row = 0; row < table.rows; ++row) {
      const auto values = std::span(table.values).subspan(std::size_t{1} * row * table.width, table.width);
      is_finite &= quantize_row(matrix, storage.data(), row, values);
    }
  }

  std::vector<std::byte> storage;
  Matrix matrix;
  bool is_finite = true;
};

void check_on_cpus(const std::function<std::vector<float>(Device&)>& run, double tolerance) {
  bool has_gpu = false;
  for_each_device([&](Device& device) { has_gpu = is_gpu(device); });
  if (!has_gpu) check_against_reference(run, tolerance);
}

TEST_CASE("int8 is within half a step of each value, at any magnitude") {
  for (const float magnitude : {0.0F, 1e-20F, 1.0F, 1e30F}) {
    Table table(panel_rows, 2 * scale_columns);
    for (float& value : table.values) value *= magnitude;
    table.values[40] = 100 * magnitude;  // It coarsens its own block alone.
    const Quantized quantized(table);
    REQUIRE(quantized.is_finite);
    for (int index = 0; index < std::ssize(table.values); ++index) {
      const float highest = index / scale_columns == 1 ? 100 * magnitude : magnitude;
      const float error = quantized.matrix.at(index / table.width, index % table.width) - table.values[index];
      // A scale is rounded up, by at most 2^-7 of itself.
      CHECK(std::abs(error) <= highest / 127 / 2 * 1.01F);
    }
  }
}

TEST_CASE("int8 refuses a value that is not finite") {
  for (const float value : {NAN, -INFINITY}) {
    Table table(panel_rows, scale_columns);
    table.values[70] = value;
    CHECK(!Quantized(table).is_finite);
  }
}

TEST_CASE("GEMMs with int8 weights, sliced and with SwiGLU, that share an input or do not") {
  constexpr int columns = 5 * scale_columns;
  constexpr std::array slice_ends{32, 32, 128, columns};
  const Quantized weights(Table(6 * panel_rows, scale_columns + columns));
  const Matrix share = weights.matrix.column_range(scale_columns, columns);
  for (const int tokens : {1, 2, 3, 4, 5, 6, 137}) {
    CAPTURE(tokens);
    const Table input(tokens, columns + panel_rows);
    const Table output(tokens, share.rows);
    // Each input is off by up to 2^-16, and a gate multiplies that by a sum of 160 terms.
    check_on_cpus(
        [&](Device& device) {
          DeviceArrays arrays(device);
          const Activations in = arrays.copy_of(input);
          const std::array ops{
              Gemm{.input = in, .weights = share, .slice_ends = slice_ends, .output = arrays.copy_of(output)},
              Gemm{.input = in,
                   .weights = share,
                   .swiglu = true,
                   .output = arrays.copy_of(output),
                   .limit = 2},
              Gemm{.input = in.from_column(panel_rows), .weights = share, .output = arrays.copy_of(output)}};
          device.gemm(ops);
          return joined(joined(arrays.read(ops[0].output), arrays.read(ops[1].output)),
                        arrays.read(ops[2].output));
        },
        1e-3);
  }
}

TEST_CASE("devices that have one numerics id give the same bits, with VNNI or without") {
  const Quantized weights(Table(4 * panel_rows, 8 * scale_columns));
  const Table input(7, weights.matrix.columns);
  const auto gemm_on = [&](Device& device) {
    DeviceArrays arrays(device);
    const Gemm op{.input = arrays.copy_of(input),
                  .weights = weights.matrix,
                  .swiglu = true,
                  .output = arrays.copy_of(Table(input.rows, weights.matrix.rows / 2))};
    device.gemm({&op, 1});
    return arrays.read(op.output);
  };
  const auto best = make_cpu_device(1);
  for_each_device([&](Device& device) {
    if (device.numerics_id() == best->numerics_id()) CHECK(gemm_on(device) == gemm_on(*best));
  });
}

TEST_CASE("the largest int8 products do not overflow, and a block of zeros adds nothing") {
  Table weights(panel_rows, 2 * scale_columns);
  std::ranges::fill(weights.values, -127.0F);
  Table input(1, weights.width);
  std::ranges::fill(input.values, 0.0F);
  std::fill_n(input.values.begin(), scale_columns, -1.0F);
  const Quantized quantized(weights);
  check_on_cpus(
      [&](Device& device) {
        DeviceArrays arrays(device);
        const Gemm op{.input = arrays.copy_of(input),
                      .weights = quantized.matrix,
                      .output = arrays.copy_of(Table(1, panel_rows))};
        device.gemm({&op, 1});
        return arrays.read(op.output);
      },
      1e-3);
}

}  // namespace
}  // namespace baton::kernels::testing
