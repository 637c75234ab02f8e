// Checks of GEMMs and the MoE. The sizes are chosen to leave tiles partly filled.
#include <fmt/core.h>

#include <array>
#include <memory>
#include <utility>

#include "kernels/check/kinds.hpp"
#include "kernels/check/samples.hpp"

namespace baton::kernels::check {
namespace {

constexpr int gemm_period = 5;

// Every family's gate is the same code, so a sample that uses all of its terms checks them all.
constexpr Glu sample_glu(float limit) {
  return {.limit = limit, .slope = 1.25F, .cubic = 0.25F, .up_offset = -0.25F};
}

struct GemmSample {
  GemmSample(Dtype dtype, int rows, int columns, int input_width)
      : weights(random, dtype, rows, columns),
        input(coarse_floats(random, std::size_t{gemm_period} * input_width, 0.125F)),
        bias(coarse_floats(random, rows)) {}

  std::mt19937 random{1};
  RandomMatrix weights;
  std::vector<float> input;
  std::vector<float> bias;
};

// A GPU never frees the weights that it is given, so this copies a matrix to each device only once.
class PlacedOnce {
 public:
  const Matrix& on(Device& device, const Matrix& host, Dtype operands) {
    if (std::exchange(device_, &device) != &device) placed_ = device.place_for(host, operands);
    return placed_;
  }

 private:
  Device* device_ = nullptr;
  Matrix placed_;
};

struct GemmSizes {
  int rows;
  std::vector<int> batches{1, 7};
};

GemmSizes sizes_for(int multiprocessors) {
  GemmSizes sizes{.rows = 96 + multiprocessors / 4 * 32};
  for (int tokens = 32; tokens <= std::max(256, 32 * multiprocessors); tokens *= 2)
    sizes.batches.push_back(tokens - 3);
  return sizes;
}

// With 16-bit operands, both the weights and the output are rounded. The sums are about 1 in magnitude.
double gemm_tolerance(const KernelScope& scope, const Device& device, Dtype weights) {
  return sum_tolerance + 2 * (step_of(scope.operands) + step_of(device.rounds_inputs_to(weights)));
}

enum class GemmForm : std::uint8_t { biased, swiglu, narrow, grouped, tall };

KernelCheck gemm_check(const KernelScope& scope, const Device& checked, Dtype dtype, GemmForm form,
                       const GemmSizes& sizes) {
  constexpr std::array titles{"GEMM", "SwiGLU GEMM", "narrow GEMM", "grouped GEMM", "tall GEMM"};
  // In the first three forms a row is longer than any kernel's pipeline, and split-K cuts it into three
  // slices if the matrix has few rows.
  const int columns = form <= GemmForm::narrow ? 1888 : 96;
  const int input_width = form == GemmForm::grouped ? columns + 16 : columns;
  const auto sample = std::make_shared<GemmSample>(dtype, sizes.rows, columns, input_width);
  return {fmt::format("{} of {} weights", titles.at(static_cast<std::size_t>(form)), name_of(dtype)),
          gemm_tolerance(scope, checked, dtype), gemm_period, sizes.batches,
          [=, weights = PlacedOnce()](Device& device, Dtype operands, int tokens) mutable {
            DeviceArrays arrays(device);
            const int rows = sample->weights.matrix.rows;
            const Gemm op{.input = arrays.table(sample->input, tokens, input_width, operands),
                          .weights = weights.on(device, sample->weights.matrix, operands),
                          .bias = form == GemmForm::grouped ? nullptr : arrays.copy_of(sample->bias),
                          .swiglu = form == GemmForm::swiglu,
                          .output = arrays.blank_table(
                              tokens, form == GemmForm::swiglu ? rows / 2 : rows,
                              form == GemmForm::biased || form == GemmForm::narrow ? Dtype::f32 : operands),
                          .glu = sample_glu(1)};
            form == GemmForm::grouped ? device.grouped_gemm({op, 2, 16, rows / 2}) : device.gemm({&op, 1});
            return arrays.read(op.output);
          }};
}

// Expert 0 is another rank's, expert 1 gets every token, and expert 2 none.
KernelCheck moe_check(const KernelScope& scope, const Device& checked, const GemmSizes& sizes) {
  constexpr int own = 4;
  constexpr int hidden = 96;
  const int inner = divide_up(sizes.rows, 4 * scale_columns) * scale_columns;
  const auto gate_up = std::make_shared<GemmSample>(scope.expert_weights, own * 2 * inner, hidden, hidden);
  const auto down = std::make_shared<GemmSample>(scope.expert_weights, own * hidden, inner, hidden);
  const std::vector<float> gates = coarse_floats(down->random, std::size_t{gemm_period} * hidden, 4);
  std::vector<ExpertChoice> choices;
  for (const int second : std::array<int, gemm_period>{0, 3, 4, 3, 0})
    choices.insert(choices.end(), {{1, 0.25F}, {second, 0.5F}});
  return {fmt::format("MoE of {} weights{}{}", name_of(scope.expert_weights),
                      scope.has_expert_biases ? " with biases" : "",
                      scope.gates_shared_expert ? " with a gated shared expert" : ""),
          gemm_tolerance(scope, checked, scope.expert_weights), gemm_period, sizes.batches,
          [=, placed = std::array<PlacedOnce, 2>()](Device& device, Dtype operands, int tokens) mutable {
            DeviceArrays arrays(device);
            const std::array slice_ends{own};
            Moe op{.input = arrays.table(gate_up->input, tokens, hidden, operands),
                   .choices = arrays.repeated(choices, std::size_t{2} * tokens),
                   .picks = 2,
                   .first_expert = 1,
                   .experts = own,
                   .slice_ends = slice_ends,
                   .gate_up = placed[0].on(device, gate_up->weights.matrix, operands),
                   .down = placed[1].on(device, down->weights.matrix, operands),
                   .glu = sample_glu(0.5F),
                   .addends = arrays.table(down->input, tokens, hidden).data,
                   .output = arrays.blank_table(tokens, hidden),
                   .inner = arrays.blank_table(2 * tokens, inner, operands),
                   .results = arrays.blank_table(2 * tokens, hidden, operands),
                   .grouping = arrays.copy_of(std::vector<std::int32_t>(own + 1 + 2 * tokens)),
                   .all_experts = own + 1};
            if (scope.has_expert_biases) {
              op.gate_up_bias = arrays.copy_of(gate_up->bias);
              op.down_bias = arrays.copy_of(down->bias);
            }
            if (scope.gates_shared_expert) op.addend_gates = arrays.table(gates, tokens, hidden);
            device.moe(op);
            return arrays.read(op.output);
          }};
}

}  // namespace

void add_gemm_checks(const KernelScope& scope, const Device& device, std::vector<KernelCheck>& checks) {
  const int multiprocessors = device.multiprocessors();
  const GemmSizes sizes = sizes_for(multiprocessors);
  for (const Dtype dtype : scope.weights) {
    checks.push_back(gemm_check(scope, device, dtype, GemmForm::biased, sizes));
    checks.push_back(gemm_check(scope, device, dtype, GemmForm::swiglu, sizes));
    checks.push_back(gemm_check(scope, device, dtype, GemmForm::narrow,
                                {std::min(16 * multiprocessors, 496), sizes.batches}));
    if (scope.mla_channels > 0) checks.push_back(gemm_check(scope, device, dtype, GemmForm::grouped, sizes));
  }
  // Many rows of quantized weights and few tokens, as in a MoE's decode step, have a tiling of their own.
  for (const Dtype dtype : {Dtype::scaled_fp8, Dtype::mxfp4, Dtype::nvfp4, Dtype::rowwise_int4}) {
    if (dtype != scope.expert_weights && std::ranges::count(scope.weights, dtype) == 0) continue;
    checks.push_back(gemm_check(scope, device, dtype, GemmForm::tall, {192 * multiprocessors + 16, {29}}));
  }
  if (scope.routing.experts > 0) checks.push_back(moe_check(scope, device, sizes));
}

}  // namespace baton::kernels::check
