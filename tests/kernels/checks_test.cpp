// The checks that a rank makes at start, for every kernel.
#include "kernels/check/usual_checks.hpp"
#include "model/config/read_spec.hpp"
#include "model/forward/kernel_check.hpp"
#include "tests/kernels/devices.hpp"
#include "tests/model/checkpoints.hpp"

namespace baton::kernels::testing {
namespace {

TEST_CASE("every kernel agrees with its reference, and gives the same bits in every batch") {
  const auto check_all = [](Device& device) {
    for (const UsualCheck& usual : usual_checks(device)) {
      CAPTURE(usual.title);
      const CheckResult result = run_check(usual.check, device, usual.operands);
      CHECK(result.error.value_or("") == "");
      CHECK(result.has_same_bits);
    }
  };
  for_each_device(check_all);
  for_each_bf16_device(check_all);
}

// The checks that a fixture's rank makes beyond those that every model has, one on each line.
std::string own_checks_of(const std::string& fixture) {
  const model::Spec spec = model::read_spec(model::testing::fixture(fixture));
  const KernelScope scope = kernel_scope(reference_device(), spec, cache_layout(spec, Dtype::bf16), {});
  const std::vector<KernelCheck> of_all = kernel_checks({.weights = scope.weights}, reference_device());
  std::string names = "\n";
  for (const KernelCheck& check : kernel_checks(scope, reference_device())) {
    if (std::ranges::count(of_all, check.name, &KernelCheck::name) == 0) names += check.name + "\n";
  }
  return names;
}

TEST_CASE("a rank checks the kernels of its own family") {
  CHECK(own_checks_of("qwen3_5_moe") == R"(
sigmoid
routing to 3 of 8 experts
MoE of bf16 weights with a gated shared expert
RoPE and the store of bf16 KV with 32 channels
GQA of bf16 KV with 32 channels after 125 tokens
GQA of bf16 KV with 32 channels after 1021 tokens
gated delta net with heads of 16 by 32
)");
  CHECK(own_checks_of("gpt_oss") == R"(
routing to 3 of 8 experts
tall GEMM of MXFP4 weights
MoE of MXFP4 weights with biases
RoPE and the store of bf16 KV with 16 channels
GQA of bf16 KV with 16 channels and sinks after 125 tokens
GQA of bf16 KV with 16 channels and sinks after 1021 tokens
GQA of bf16 KV with 16 channels and sinks in a window
)");
  CHECK(own_checks_of("deepseek_v32") == R"(
routing to 3 of 8 experts
grouped GEMM of bf16 weights
MoE of bf16 weights
MLA's norm and RoPE
sparse MLA of bf16 KV with 40 channels and 8 heads
the indexer's LayerNorm and RoPE by halves
indexer of 24 heads with f32 keys for tokens
)");
  CHECK(own_checks_of("gemma4_small") == R"(
RMS norm of an update
GELU
soft cap
RoPE, the values' norm and the store of bf16 KV with 32 channels
GQA of bf16 KV with 32 channels after 125 tokens
GQA of bf16 KV with 32 channels after 1021 tokens
RoPE, the values' norm and the store of bf16 KV with 16 channels
GQA of bf16 KV with 16 channels in a window
)");
}

TEST_CASE("a check tells a wrong value from other bits") {
  const auto device = make_reference_device();
  const auto with_error = [&](float error) {
    const auto run = [=](Device&, Dtype, int tokens) {
      std::vector<float> values(std::size_t{2} * tokens, 1);
      if (tokens == 9) values[7] += error;
      return values;
    };
    return run_check({"ones", 0.01, 2, {1, 9}, run}, *device, Dtype::f32);
  };
  CHECK(with_error(0).has_same_bits);
  CHECK_FALSE(with_error(0.001F).error.has_value());
  CHECK_FALSE(with_error(0.001F).has_same_bits);
  CHECK(with_error(0.5F).error.value_or("") == "value 1 of token 3 in a batch of 9 is 1.5, not 1");
  CHECK(with_error(NAN).error.has_value());
}

}  // namespace
}  // namespace baton::kernels::testing
