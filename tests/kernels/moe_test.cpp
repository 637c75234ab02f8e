// Packed weights, routing, experts and hyper-connections on each device.
#include <algorithm>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

// A GPU keeps 16 bits of each operand, and the sums here have up to 200 terms of size 1.
constexpr double gemm_tolerance = 3e-4;

using check::RandomMatrix;

TEST_CASE("E2M1 has the values of its specification") {
  const std::array values{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  for (std::uint32_t code = 0; code < values.size(); ++code) {
    CHECK(widen_fp4(code) == values[code]);
    CHECK(widen_fp4(code + 8) == -values[code]);
  }
}

TEST_CASE("grouped GEMMs of f32 and any type of weights, from a share of the columns") {
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f16, Dtype::scaled_fp8, Dtype::mxfp4}) {
    const int columns = is_scaled(dtype) ? 160 : 48;
    const RandomMatrix weights(random_engine(), dtype, 2 * 48, 32 + columns);
    for (const int tokens : {1, 2, 5, 35}) {
      INFO(static_cast<int>(dtype), " with ", tokens, " tokens");
      const Table input(tokens, 16 + columns);
      const Table before(tokens, 2 * 64);
      check_against_reference(
          [&](Device& device) {
            DeviceArrays arrays(device);
            const Gemm whole{.input = arrays.copy_of(input),
                             .weights = device.place(weights.matrix.column_range(32, columns)),
                             .output = arrays.copy_of(before)};
            device.grouped_gemm({whole, 2, 16, 64});
            return arrays.read(whole.output);
          },
          gemm_tolerance);
    }
  }
}

std::vector<ExpertChoice> route_on(Device& device, const Table& logits, const RoutingRule& rule,
                                   const std::vector<float>& bias, const std::vector<float>& scales = {}) {
  DeviceArrays arrays(device);
  const std::size_t count = std::size_t{1} * logits.rows * rule.picks;
  ExpertChoice* choices = arrays.copy_of(std::vector<ExpertChoice>(count));
  device.route({.scores = arrays.copy_of(logits),
                .rule = rule,
                .bias = bias.empty() ? nullptr : device.place(bias),
                .choices = choices,
                .expert_scales = scales.empty() ? nullptr : device.place(scales)});
  return arrays.read(choices, count);
}

TEST_CASE("routing") {
  const std::array rules{RoutingRule{Scoring::softmax, 70, 8},
                         RoutingRule{Scoring::softmax, 128, 8, 1, 1, true, 1, 0.3F},
                         RoutingRule{Scoring::sigmoid, 9, 2, 1, 1, false, 1, 0.3F},
                         RoutingRule{Scoring::sigmoid, 72, 8, 8, 3, true, 2.5F},
                         RoutingRule{Scoring::root_of_softplus, 5, 5, 1, 1, true, 1.5F}};
  for (const RoutingRule& rule : rules) {
    const Table logits(6, padded(rule.experts), 4);
    const std::vector<float> bias = random_floats(rule.scoring == Scoring::softmax ? 0 : rule.experts, 0.2F);
    const std::vector<float> scales = random_floats(rule.logit_scale == 1 ? 0 : rule.experts);
    check_against_reference(
        [&](Device& device) {
          std::vector<float> values;
          for (const ExpertChoice& choice : route_on(device, logits, rule, bias, scales)) {
            values = joined(std::move(values), {static_cast<float>(choice.expert), choice.weight});
          }
          return values;
        },
        sum_tolerance);
  }
}

TEST_CASE("of equal experts the lower is picked, and even NaN picks real ones") {
  for (const float logit : {0.5F, NAN}) {
    Table logits(1, 48);
    std::ranges::fill(logits.values, logit);
    for_each_device([&](Device& device) {
      const auto choices = route_on(device, logits, {Scoring::sigmoid, 40, 3, 4, 2}, {});
      for (int pick = 0; pick < 3; ++pick) CHECK(choices[pick].expert == pick);
    });
  }
}

TEST_CASE("experts, of which one gets every token, one none, and some are another rank's") {
  constexpr int hidden = 64;
  constexpr int inner = 32;
  constexpr int own = 3;
  constexpr std::array slice_ends{1, own};
  struct Case {
    Dtype gate_up;
    Dtype down;
    int tokens;
  };
  for (const Case& each : {Case{Dtype::mxfp4, Dtype::mxfp4, 37},
                           {Dtype::scaled_fp8, Dtype::scaled_fp8, 1},
                           {Dtype::bf16, Dtype::bf16, 7},
                           {Dtype::nvfp4, Dtype::rowwise_int8, 9}}) {
    const int tokens = each.tokens;
    const RandomMatrix gate_up(random_engine(), each.gate_up, own * 2 * inner, hidden);
    const RandomMatrix down(random_engine(), each.down, own * hidden, inner);
    const Table input(tokens, hidden);
    const Table addends(2 * tokens, hidden);
    const Table addend_gates(tokens, panel_rows, 3);
    const std::vector<float> biases = random_floats(std::size_t{own} * (2 * inner + hidden));
    std::vector<ExpertChoice> choices;
    for (int token = 0; token < tokens; ++token)
      choices.insert(choices.end(), {{4, 0.25F}, {token % 3 == 2 ? 5 : token % 2 * 2, 0.5F}});
    for (const bool has_biases_and_gates : {false, true}) {
      const auto run_on = [&](Device& device) {
        DeviceArrays arrays(device);
        Moe op{.input = arrays.copy_of(input),
               .choices = arrays.copy_of(choices),
               .picks = 2,
               .first_expert = 2,
               .experts = own,
               .slice_ends = slice_ends,
               .gate_up = device.place(gate_up.matrix),
               .down = device.place(down.matrix),
               .glu = {.limit = 1.5F},
               .addends = arrays.copy_of(addends).data,
               .output = arrays.copy_of(Table(tokens, hidden)),
               .inner = arrays.copy_of(Table(2 * tokens, inner)),
               .results = arrays.copy_of(Table(2 * tokens, hidden)),
               .grouping = arrays.copy_of(std::vector<std::int32_t>(own + 1 + choices.size()))};
        if (has_biases_and_gates) {
          op.down_bias = device.place(biases);
          op.gate_up_bias = op.down_bias + std::ptrdiff_t{own} * hidden;
          op.addend_gates = arrays.copy_of(addend_gates);
        }
        device.moe(op);
        return arrays.read(op.output);
      };
      check_against_reference(run_on, gemm_tolerance);
    }
  }
}

TEST_CASE("hyper-connection streams are merged and updated") {
  constexpr int tokens = 3;
  constexpr int width = 304;
  for (const int count : {1, 3, 4}) {
    const Table hc_streams(tokens, count * width);
    const Table logits(tokens, 32, 2);
    const Table update(tokens, width);
    const std::vector<float> constants = random_floats(width);
    check_against_reference(
        [&](Device& device) {
          DeviceArrays arrays(device);
          const float* weights = device.place(constants);
          const MergeHcStreams merge{.hc_streams = arrays.copy_of(hc_streams),
                                     .count = count,
                                     .logits = arrays.copy_of(logits),
                                     .scales = weights + 40,
                                     .bias = weights + 50,
                                     .epsilon = 1e-6F,
                                     .sinkhorn_iterations = 3,
                                     .norm = {weights, width, 1e-6F},
                                     .output = arrays.copy_of(update),
                                     .mixes = arrays.copy_of(std::vector<HcMix>(tokens))};
          device.merge_hc_streams(merge);
          device.update_hc_streams({merge.hc_streams, count, arrays.copy_of(update), merge.mixes});
          return joined(arrays.read(merge.output), arrays.read(merge.hc_streams));
        },
        sum_tolerance);
  }
}

}  // namespace
}  // namespace baton::kernels::testing
