// What the CPU's GEMM promises in every arithmetic and for every type of weights.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/tile_probe.hpp"
#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

using check::RandomMatrix;

constexpr std::array weight_types{Dtype::bf16,        Dtype::scaled_fp8,   Dtype::mxfp4,
                                  Dtype::int8,        Dtype::int4,         Dtype::nvfp4,
                                  Dtype::rowwise_fp8, Dtype::rowwise_int8, Dtype::rowwise_int4};

void for_each_arithmetic(const std::function<void(Device&)>& check) {
  for_each_instruction_set([&](const cpu::InstructionSet& instructions) {
    check(*cpu::make_device(instructions, 2, Precision::fastest));
  });
  for_each_device([&](Device& device) {
    if (!is_gpu(device)) check(device);
  });
}

// The last token's outputs, in a batch of the input's last `tokens` rows.
std::vector<float> last_outputs(Device& device, Gemm op, Table input, int tokens) {
  Table output(tokens, op.weights.rows, 0);
  op.input = input.view().range(input.rows - tokens, tokens);
  op.output = output.view();
  device.gemm({&op, 1});
  return {output.values.end() - output.width, output.values.end()};
}

TEST_CASE("the probe at start passes every instruction set, and fails a loop that forgets its sums") {
  for_each_instruction_set([](const cpu::InstructionSet& instructions) {
    CHECK(cpu::multiplies_exactly(instructions.fastest));
    for (const auto member : {&cpu::Arithmetic::narrow, &cpu::Arithmetic::integer}) {
      cpu::Arithmetic wrong = instructions.fastest;
      static cpu::TileKernel right;
      right = wrong.*member;
      (wrong.*member).multiply = [](const cpu::TileGemm& gemm, cpu::StripSums* sums) {
        right.multiply({gemm.dtype, gemm.tokens, gemm.panels, gemm.inputs, gemm.segments}, sums);
      };
      CHECK_FALSE(cpu::multiplies_exactly(wrong));
    }
  });
}

// The rows are longer than any chunk, and the batches reach each loop: by panel, one tile, several, and two
// runs.
TEST_CASE("a token gets the same bits in any batch, from a rank's share of long rows") {
  constexpr int columns = 85 * scale_columns;
  constexpr std::array slice_ends{64, 64, 96, columns};
  const Table input(161, columns);
  for (const Dtype dtype : weight_types) {
    INFO("weights in ", std::string(check::name_of(dtype)));
    const RandomMatrix whole(random_engine(), dtype, 48, scale_columns + columns);
    const Gemm op{.weights = whole.matrix.column_range(scale_columns, columns), .slice_ends = slice_ends};
    const std::vector<float> expected = last_outputs(reference_device(), op, input, 1);
    for_each_arithmetic([&](Device& device) {
      const std::vector<float> alone = last_outputs(device, op, input, 1);
      // The terms are about a quarter in size, and each errs by up to half a step.
      const double rounding = std::sqrt(columns) / 4 * step_of(device.rounds_inputs_to(dtype));
      check_close(alone, expected, 10 * sum_tolerance + rounding);
      for (const int tokens : {2, 4, 5, 7, 16, 17, 161})
        CHECK(last_outputs(device, op, input, tokens) == alone);
    });
  }
}

TEST_CASE("a fused MLP gives the bits of its two GEMMs") {
  constexpr int hidden = 64;
  constexpr int inner = 96;
  for (const Dtype dtype : weight_types) {
    INFO("weights in ", std::string(check::name_of(dtype)));
    const RandomMatrix gate_up(random_engine(), dtype, 2 * inner, hidden);
    const RandomMatrix down(random_engine(), dtype, hidden, inner);
    for (const int tokens : {1, 19}) {
      Table input(tokens, hidden);
      Table gated(tokens, inner);
      for_each_arithmetic([&](Device& device) {
        Table apart(tokens, hidden);
        Table fused(tokens, hidden);
        const Gemm first{
            .input = input.view(), .weights = gate_up.matrix, .swiglu = true, .output = gated.view()};
        device.mlp(first, {.input = gated.view(), .weights = down.matrix, .output = fused.view()});
        device.Device::mlp(first, {.input = gated.view(), .weights = down.matrix, .output = apart.view()});
        CHECK(fused.values == apart.values);
      });
    }
  }
}

TEST_CASE("an input that is not finite spoils its own token's outputs, and no other's") {
  for (const Dtype dtype : weight_types) {
    INFO("weights in ", std::string(check::name_of(dtype)));
    const RandomMatrix weights(random_engine(), dtype, 32, 64);
    for (const float value : {NAN, INFINITY, -INFINITY}) {
      Table input(17, 64);
      input.view().row(9)[41] = value;
      for_each_arithmetic([&](Device& device) {
        Table output(input.rows, weights.matrix.rows);
        const Gemm op{.input = input.view(), .weights = weights.matrix, .output = output.view()};
        device.gemm({&op, 1});
        int wrong = 0;
        for (int index = 0; index < std::ssize(output.values); ++index)
          wrong += std::isfinite(output.values[index]) == (index / output.width == 9);
        CHECK(wrong == 0);
      });
    }
  }
}

// Token i picks column i, so each output is one weight.
void check_widened_exactly(const Matrix& weights) {
  Table identity(weights.columns, weights.columns, 0);
  for (int token = 0; token < identity.rows; ++token) identity.view().row(token)[token] = 1;
  for_each_bf16_device([&](Device& device) {
    Table output(identity.rows, weights.rows);
    const Gemm op{.input = identity.view(), .weights = weights, .output = output.view()};
    device.gemm({&op, 1});
    int wrong = 0;
    for (int index = 0; index < std::ssize(output.values); ++index) {
      const float weight = weights.at(index % output.width, index / output.width);
      // bf16 arithmetic takes a subnormal number as 0.
      wrong += output.values[index] != (std::isnormal(weight) ? rounded(Dtype::bf16, weight) : 0);
    }
    CHECK(wrong == 0);
  });
}

TEST_CASE("every fp8 code is widened to the nearest bf16, and every MXFP4 code exactly at any scale") {
  check_widened_exactly(RandomMatrix(random_engine(), Dtype::scaled_fp8, 128, 64).matrix);
  RandomMatrix fp4(random_engine(), Dtype::mxfp4, 256, 32);
  const std::span scales = std::span(fp4.storage).last(256);
  for (int row = 0; row < 256; ++row) scales[row] = static_cast<std::byte>(std::min(row, 252));
  check_widened_exactly(fp4.matrix);
}

}  // namespace
}  // namespace baton::kernels::testing
