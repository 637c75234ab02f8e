// Lookups and GEMMs against their references, at sizes that leave tiles, strips and warps partly
// filled.
#include <algorithm>
#include <array>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

struct PackedMatrix {
  PackedMatrix(Dtype dtype, int rows, int columns)
      : storage(element_bytes(dtype) * rows * columns),
        matrix(Matrix::dense(storage.data(), dtype, rows, columns)) {
    const std::vector<float> values = random_floats(std::size_t{1} * rows * columns);
    for (std::size_t index = 0; index < values.size(); ++index) {
      store_element(dtype, values[index], &storage[index * element_bytes(dtype)]);
    }
  }

  std::vector<std::byte> storage;
  Matrix matrix;
};

// `op` has its weights in host memory.
void check_gemm(const Gemm& op, int tokens, const std::vector<float>& bias = {},
                double tolerance = sum_tolerance) {
  Table input(tokens, op.weights.columns);
  if (op.weights.dtype != Dtype::f32) input.coarsen();
  const Table before(tokens, op.weights.rows + panel_rows);  // Wider than the GEMM: the rest must stay.
  const auto run_on = [&](Device& device) {
    DeviceArrays arrays(device);
    const Dtype operand = device.operand_dtype(op.weights.dtype);
    Gemm placed = op;
    placed.weights = device.place(op.weights);
    placed.bias = bias.empty() ? nullptr : device.place(bias);
    placed.input = arrays.copy_of(input, operand);
    placed.output = arrays.copy_of(before, op.swiglu ? operand : Dtype::f32);
    device.gemm({&placed, 1});
    return arrays.read(placed.output);
  };
  const std::vector<float> expected = run_on(reference_device());
  for_each_device([&](Device& device) {
    // A gate, its up and their product may each be rounded, and a gate's error grows by its up.
    const double rounding = op.swiglu ? 4 * step_of(device.operand_dtype(op.weights.dtype)) : 0;
    check_close(run_on(device), expected, tolerance + rounding);
  });
  // The inputs are exact in bf16, so nothing is rounded.
  for_each_bf16_device([&](Device& device) { check_close(run_on(device), expected, tolerance); });
}

TEST_CASE("a packed row is looked up as it was written") {
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f16}) {
    PackedMatrix table(dtype, 48, 32);
    std::vector<float> row(32);
    std::vector<std::byte> elements(row.size() * element_bytes(dtype));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = static_cast<float>(column);
      store_element(dtype, row[column], &elements[column * element_bytes(dtype)]);
    }
    const std::int32_t token = 21;
    pack_row(table.matrix, table.storage.data(), token, elements);
    for_each_device([&](Device& device) {
      DeviceArrays arrays(device);
      const Activations output = arrays.copy_of(Table(2, 32));
      const std::vector<SampleResult> sampled{{.chosen = {3}}, {.chosen = {token}}};
      device.embed({device.place(table.matrix),
                    {arrays.copy_of(std::vector{token, ~1}), arrays.copy_of(sampled)},
                    output});
      CHECK(arrays.read(output.row(0), 32) == row);
      CHECK(arrays.read(output.row(1), 32) == row);
    });
    CHECK(table.matrix.row_range(16, 16).column_range(16, 16).at(5, 3) == 19);
  }
}

TEST_CASE("GEMM") {
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f16}) {
    for (const int rows : {16, 32, 48, 96, 144}) {
      const PackedMatrix weights(dtype, rows, 80);
      const std::vector<float> bias = random_floats(rows);
      for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 139}) {
        INFO("type ", static_cast<int>(dtype), ", ", rows, " rows, ", tokens, " tokens");
        check_gemm({.weights = weights.matrix}, tokens);
        check_gemm({.weights = weights.matrix, .swiglu = rows % 32 == 0}, tokens, bias);
        check_gemm({.weights = weights.matrix, .slice_ends = std::array{0, 16, 16, 48, 48, 48, 64, 80}},
                   tokens);
        check_gemm({.weights = weights.matrix.column_range(16, 48), .slice_ends = std::array{32, 48}},
                   tokens);
      }
    }
  }
}

TEST_CASE("GEMM with long rows, many tokens, or nothing to do") {
  const PackedMatrix weights(Dtype::bf16, 96, 2320);
  for (const int tokens : {1, 3, 5}) {
    check_gemm({.weights = weights.matrix}, tokens, {}, 10 * sum_tolerance);
    check_gemm({.weights = weights.matrix.column_range(32, 0)}, tokens);
    check_gemm({.weights = weights.matrix.row_range(32, 0)}, tokens);
  }
  check_gemm({.weights = PackedMatrix(Dtype::bf16, 1056, 16).matrix, .swiglu = true}, 131);
}

TEST_CASE("GEMMs of different sizes in one call") {
  const PackedMatrix weights(Dtype::bf16, 112, 48);
  for (const int tokens : {2, 7}) {
    Table input(tokens, 48);
    input.coarsen();
    const auto run_on = [&](Device& device) {
      DeviceArrays arrays(device);
      std::vector<Gemm> ops;
      for (const int rows : {16, 112, 48}) {
        ops.push_back({.input = arrays.copy_of(input, device.operand_dtype(Dtype::bf16)),
                       .weights = device.place(weights.matrix.row_range(112 - rows, rows)),
                       .output = arrays.copy_of(Table(tokens, rows))});
      }
      device.gemm(ops);
      return joined(joined(arrays.read(ops[0].output), arrays.read(ops[1].output)),
                    arrays.read(ops[2].output));
    };
    for_each_device(
        [&](Device& device) { check_close(run_on(device), run_on(reference_device()), sum_tolerance); });
  }
}

// A GPU sums these in eight slices, in two and in one. With few tokens, each slice has a block of its own.
TEST_CASE("narrow GEMMs give the same bits, however many blocks share a row") {
  const std::array weights{PackedMatrix(Dtype::bf16, 48, 4080), PackedMatrix(Dtype::bf16, 496, 1040),
                           PackedMatrix(Dtype::bf16, 528, 1040)};
  Table input(1, 4080);
  input.coarsen();
  const auto last_token_on = [&](Device& device, int tokens) {
    DeviceArrays arrays(device);
    std::vector<Gemm> ops;
    for (const PackedMatrix& packed : weights) {
      ops.push_back(
          {.input = arrays.table(input.values, tokens, input.width, device.operand_dtype(Dtype::bf16)),
           .weights = device.place(packed.matrix),
           .output = arrays.blank_table(tokens, packed.matrix.rows)});
    }
    device.gemm(ops);
    std::vector<float> outputs;
    for (const Gemm& op : ops) outputs = joined(outputs, arrays.read(op.output.range(tokens - 1, 1)));
    return outputs;
  };
  for_each_device([&](Device& device) {
    const std::vector<float> alone = last_token_on(device, 1);
    check_close(alone, last_token_on(reference_device(), 1), 10 * sum_tolerance);
    for (const int tokens : {8, 33, 260}) CHECK(last_token_on(device, tokens) == alone);
  });
}

TEST_CASE("rows are picked, and put at a column") {
  const Table input(5, 4112);
  const Table before(2, 4144);
  for_each_device([&](Device& device) {
    DeviceArrays arrays(device);
    const Activations output = arrays.copy_of(before);
    device.copy_rows({arrays.copy_of(input), arrays.copy_of(std::vector{4, 1}), output, 16});
    std::vector<float> expected = before.values;
    std::copy_n(&input.values[4 * input.width], input.width, &expected[16]);
    std::copy_n(&input.values[input.width], input.width, &expected[before.width + 16]);
    CHECK(arrays.read(output) == expected);
  });
}

TEST_CASE("the gate saturates without overflow") {
  PackedMatrix weights(Dtype::f32, 32, 16);
  std::vector<float> bias = random_floats(32);
  std::copy_n(std::array{-1e6F, -1000.0F, -88.0F, -64.0F, 64.0F, 89.0F, 1000.0F, 1e30F}.begin(), 8,
              bias.begin());
  // No up is near 0, where a large gate would magnify the rounding of its sum.
  std::fill(bias.begin() + panel_rows, bias.end(), 20.0F);
  check_gemm({.weights = weights.matrix, .swiglu = true}, 2, bias);
  check_gemm({.weights = weights.matrix, .swiglu = true}, 9, bias);
}

TEST_CASE("GeGLU, and gpt-oss's clamped SwiGLU") {
  const PackedMatrix weights(Dtype::bf16, 544, 48);
  const std::vector<float> bias = random_floats(weights.matrix.rows);
  // On a GPU, cuBLASLt takes the larger batch.
  for (const int tokens : {3, 33}) {
    for (const Glu& glu : {geglu, Glu{.limit = 1.5F, .slope = 1.702F, .up_offset = 1}})
      check_gemm({.weights = weights.matrix, .swiglu = true, .glu = glu}, tokens, bias);
  }
}

}  // namespace
}  // namespace baton::kernels::testing
