// Checks of the kernels that work on one token's row, from the embedding to sampling.
#include <fmt/core.h>

#include <array>
#include <limits>

#include "kernels/check/kinds.hpp"
#include "kernels/check/samples.hpp"

namespace baton::kernels::check {
namespace {

constexpr int row_period = 3;
// Wider than one thread block, or one iteration of a kernel's loop, covers.
constexpr int row_width = 1104;

std::vector<float> check_embedding(Device& device, Dtype operands, int tokens, Dtype weights) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const RandomMatrix table(random, weights, 32, row_width);
  const Activations output = arrays.blank_table(tokens, row_width);
  const std::vector<SampleResult> sampled{{.chosen = {3}}, {.chosen = {17}}};
  device.embed({device.place_for(table.matrix, operands),
                {arrays.repeated(std::vector{31, ~1, 0}, tokens), arrays.copy_of(sampled)},
                output});
  return arrays.read(output);
}

std::vector<float> check_norm(Device& device, Dtype operands, int tokens) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const auto rows = [&] {
    return arrays.table(coarse_floats(random, std::size_t{row_period} * row_width), tokens, row_width);
  };
  const auto row = [&] { return arrays.copy_of(coarse_floats(random, row_width)); };
  const AddNorm op{
      rows(), rows().data, row(), {row(), row_width, 1e-6F}, arrays.blank_table(tokens, row_width, operands)};
  device.add_norm(op);
  return side_by_side(arrays.read(op.residual), arrays.read(op.output), tokens);
}

// The first call has no output, and the second has no norm.
std::vector<float> check_update_norm(Device& device, Dtype operands, int tokens) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const auto rows = [&] {
    return arrays.table(coarse_floats(random, std::size_t{row_period} * row_width), tokens, row_width);
  };
  AddNorm op{.residual = rows(),
             .update = rows().data,
             .update_norm = {arrays.copy_of(coarse_floats(random, row_width)), row_width, 1e-6F},
             .factor = arrays.copy_of(std::vector{0.7F})};
  device.add_norm(op);
  op.output = arrays.blank_table(tokens, row_width, operands);
  device.add_norm(op);
  return side_by_side(arrays.read(op.residual), arrays.read(op.output), tokens);
}

std::vector<float> check_activation(Device& device, Dtype operands, int tokens, Activation function) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const auto rows = [&](float bound) {
    return arrays.table(coarse_floats(random, std::size_t{row_period} * row_width, bound), tokens, row_width);
  };
  const Activate op{rows(8), function, 3, rows(1), arrays.blank_table(tokens, row_width, operands)};
  device.activate(op);
  return arrays.read(op.output);
}

std::vector<float> check_rope_table(Device& device, Dtype, int tokens) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const Activations table = arrays.blank_table(tokens, 80);
  device.make_rope_table({arrays.repeated(std::vector{7, 8, 1'048'575}, tokens), tokens,
                          arrays.copy_of(coarse_floats(random, 40)), 40, 1.25F, 4, table.data});
  return arrays.read(table);
}

std::vector<float> check_overflows(Device& device, Dtype operands, int tokens) {
  DeviceArrays arrays(device);
  std::vector<float> values(std::size_t{row_period} * row_width, 6e4F);
  values.front() = std::numeric_limits<float>::quiet_NaN();
  values.back() = -overflow_limit;
  float* marks = arrays.copy_of(std::vector<float>(tokens));
  device.mark_overflows({{arrays.table(values, tokens, row_width, operands)}, marks});
  return arrays.read(marks, tokens);
}

std::vector<float> check_sampling(Device& device, Dtype, int tokens) {
  constexpr int reported = 3;
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const std::vector<SampleRequest> requests{{.temperature = 0, .logprobs = true, .top_tokens = reported},
                                            {.uniform = 0.37, .logprobs = true, .top_tokens = reported},
                                            {.temperature = 0.7F,
                                             .top_p = 0.9F,
                                             .top_k = 40,
                                             .uniform = 0.81,
                                             .logprobs = true,
                                             .top_tokens = reported}};
  SampleResult* results = arrays.copy_of(std::vector<SampleResult>(tokens));
  device.sample(
      {arrays.table(coarse_floats(random, std::size_t{row_period} * row_width, 8), tokens, row_width),
       row_width - 5, arrays.repeated(requests, tokens), results});
  std::vector<float> values;
  for (const SampleResult& result : arrays.read(results, tokens)) {
    for (const ScoredToken scored : {result.chosen, result.top[0], result.top[reported - 1]}) {
      values.insert(values.end(), {static_cast<float>(scored.token), scored.score});
    }
  }
  return values;
}

std::vector<float> check_routing(Device& device, int tokens, const RoutingRule& rule, bool has_scales) {
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const int width = padded(rule.experts);
  const std::size_t count = std::size_t{1} * tokens * rule.picks;
  const Route op{
      .scores = arrays.table(coarse_floats(random, std::size_t{row_period} * width, 4), tokens, width),
      .rule = rule,
      .choices = arrays.copy_of(std::vector<ExpertChoice>(count)),
      .expert_scales = has_scales ? arrays.copy_of(coarse_floats(random, width)) : nullptr};
  device.route(op);
  std::vector<float> values;
  for (const ExpertChoice& choice : arrays.read(op.choices, count))
    values.insert(values.end(), {static_cast<float>(choice.expert), choice.weight});
  return values;
}

// Advances the streams twice, so that the mixes which the first call makes are used by the second.
std::vector<float> check_hyper_connections(Device& device, Dtype operands, int tokens, int count) {
  constexpr int width = 304;
  std::mt19937 random(1);
  DeviceArrays arrays(device);
  const RandomMatrix weights(random, Dtype::f32, padded(count * (count + 2)), count * width);
  const auto rows = [&](int columns) {
    return arrays.table(coarse_floats(random, std::size_t{row_period} * columns), tokens, columns);
  };
  AdvanceHcStreams op{.logit_weights = device.place(weights.matrix),
                      .merge = {.hc_streams = rows(count * width),
                                .count = count,
                                .logits = arrays.blank_table(tokens, weights.matrix.rows),
                                .scales = arrays.copy_of(std::vector{0.05F, 0.04F, 0.06F}),
                                .bias = arrays.copy_of(coarse_floats(random, weights.matrix.rows)),
                                .epsilon = 1e-6F,
                                .sinkhorn_iterations = 20,
                                .norm = {arrays.copy_of(coarse_floats(random, width)), width, 1e-6F},
                                .output = arrays.blank_table(tokens, width, operands),
                                .mixes = arrays.copy_of(std::vector<HcMix>(tokens))}};
  device.advance_hc_streams(op);
  op.update = rows(width);
  op.mixes = op.merge.mixes;
  device.advance_hc_streams(op);
  return side_by_side(arrays.read(op.merge.hc_streams), arrays.read(op.merge.output), tokens);
}

}  // namespace

void add_row_checks(const KernelScope& scope, std::vector<KernelCheck>& checks) {
  const auto add = [&](const std::string& name, double tolerance, const auto& run) {
    checks.push_back({name, tolerance, row_period, {1, 11}, run});
  };
  const double rounded = sum_tolerance + step_of(scope.operands);
  add("embedding", rounded, [weights = scope.weights.front()](Device& device, Dtype operands, int tokens) {
    return check_embedding(device, operands, tokens, weights);
  });
  add("RMS norm", rounded, check_norm);
  if (scope.norms_updates) add("RMS norm of an update", rounded, check_update_norm);
  for (const Activation function : scope.activations) {
    constexpr std::array names{"sigmoid", "GELU", "soft cap"};
    add(names.at(static_cast<std::size_t>(function)), rounded,
        [=](Device& device, Dtype operands, int tokens) {
          return check_activation(device, operands, tokens, function);
        });
  }
  add("RoPE table", sum_tolerance, check_rope_table);
  add("overflow check", 0, check_overflows);
  add("sampling", sum_tolerance, check_sampling);
  if (scope.routing.experts > 0) {
    add(fmt::format("routing to {} of {} experts{}", scope.routing.picks, scope.routing.experts,
                    scope.has_expert_scales ? " with scales" : ""),
        sum_tolerance, [=](Device& device, Dtype, int tokens) {
          return check_routing(device, tokens, scope.routing, scope.has_expert_scales);
        });
  }
  if (scope.hc_streams > 0) {
    add("hyper-connections", rounded, [count = scope.hc_streams](Device& device, Dtype operands, int tokens) {
      return check_hyper_connections(device, operands, tokens, count);
    });
  }
}

}  // namespace baton::kernels::check
