// The residual's update and norm, and activation functions, against their references.
#include <algorithm>
#include <array>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

// Random values, and then the zeros that pad them.
Table padded_rows(int rows, int size) {
  Table table(rows, padded(size));
  for (int row = 0; row < rows; ++row) std::fill(table.view().row(row) + size, table.view().row(row + 1), 0);
  return table;
}

// `run` gets the type of the operands to write.
void check_with_each_operand(const std::function<std::vector<float>(Device&, Dtype)>& run, double tolerance) {
  const std::vector<float> expected = run(reference_device(), Dtype::f32);
  for_each_device([&](Device& device) {
    for (const Dtype weights : {Dtype::f32, Dtype::bf16, Dtype::f16}) {
      const Dtype operands = device.operand_dtype(weights);
      if (operands == weights) check_close(run(device, operands), expected, tolerance + step_of(operands));
    }
  });
}

TEST_CASE("add and norm") {
  for (const int size : {6, 16, 54, 577, 4111}) {
    const Table start = padded_rows(35, size);
    const Table update = padded_rows(35, size);
    const Table bias = padded_rows(1, size);
    const std::vector<float> weight = random_floats(padded(size));
    for (const int added : {0, 1, 2}) {
      const auto run_on = [&](Device& device, Dtype operands) {
        DeviceArrays arrays(device);
        const AddNorm op{.residual = arrays.copy_of(start),
                         .update = added > 0 ? arrays.copy_of(update.values) : nullptr,
                         .bias = added > 1 ? device.place(bias.values) : nullptr,
                         .norm = {device.place(weight), size, 1e-3F},
                         .output = arrays.copy_of(start, operands)};
        device.add_norm(op);
        return joined(arrays.read(op.output), arrays.read(op.residual));
      };
      check_with_each_operand(run_on, 1e-6);
    }
  }
}

TEST_CASE("add and norm, with each optional part left out in turn") {
  enum class Without : std::uint8_t { nothing, update, update_norm, factor, norm, output, own_output };
  // The larger size is more than a GPU's block keeps in registers.
  for (const int size : {54, 8201}) {
    const Table start = padded_rows(2, size);
    const Table update = padded_rows(2, size);
    const std::vector<float> weights = random_floats(padded(size) + panel_rows);
    for (const Without without : {Without::nothing, Without::update, Without::update_norm, Without::factor,
                                  Without::norm, Without::output, Without::own_output}) {
      INFO(size, " values, without part ", static_cast<int>(without));
      const auto run_on = [&](Device& device, Dtype operands) {
        DeviceArrays arrays(device);
        const Activations output = arrays.copy_of(start, operands);
        const float* constants = arrays.copy_of(weights);
        AddNorm op{.residual = arrays.copy_of(start), .output = output};
        if (without != Without::update) op.update = arrays.copy_of(update.values);
        if (without != Without::update_norm) op.update_norm = {constants + panel_rows, size, 0.1F};
        if (without != Without::factor) op.factor = constants + 1;
        if (without != Without::norm) op.norm = {constants, size, 1e-3F};
        if (without == Without::output) op.output = {};
        if (without == Without::own_output) op.output = op.residual;
        device.add_norm(op);
        return joined(arrays.read(output), arrays.read(op.residual));
      };
      check_with_each_operand(run_on, 1e-6);
    }
  }
}

constexpr std::array activations{Activation::sigmoid, Activation::gelu, Activation::soft_cap};

TEST_CASE("activation functions, times some columns of a wider table") {
  Table input(3, 1040, 6);
  std::ranges::copy(std::array{0.0F, 1e-4F, -0.3F, 90.0F, -90.0F, 1e4F, -1e4F}, input.values.begin());
  const Table factors(3, 32 + input.width);
  for (const Activation function : activations) {
    INFO("function ", static_cast<int>(function));
    const auto run_on = [&](Device& device, Dtype operands) {
      DeviceArrays arrays(device);
      const Activate gated{arrays.copy_of(input), function, 2.5F, arrays.copy_of(factors).from_column(32),
                           arrays.blank_table(input.rows, input.width, operands)};
      device.activate(gated);
      device.activate({.input = gated.input, .function = function, .cap = 30, .output = gated.input});
      return joined(arrays.read(gated.output), arrays.read(gated.input));
    };
    check_with_each_operand(run_on, 2e-6);
  }
}

TEST_CASE("an activation function keeps a NaN") {
  for_each_device([&](Device& device) {
    for (const Activation function : activations) {
      DeviceArrays arrays(device);
      const Activations values = arrays.table(std::vector<float>(panel_rows, NAN), 1, panel_rows);
      device.activate({.input = values, .function = function, .cap = 30, .output = values});
      CHECK(std::isnan(arrays.read(values).back()));
    }
  });
}

}  // namespace
}  // namespace baton::kernels::testing
