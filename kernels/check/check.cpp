#include "kernels/check/check.hpp"

#include <fmt/core.h>

#include <cmath>

#include "kernels/check/kinds.hpp"

namespace baton::kernels {

std::vector<KernelCheck> kernel_checks(const KernelScope& scope, const Device& device) {
  std::vector<KernelCheck> checks;
  check::add_row_checks(scope, checks);
  check::add_gemm_checks(scope, device, checks);
  check::add_gqa_checks(scope, checks);
  check::add_mla_checks(scope, checks);
  check::add_delta_net_checks(scope, checks);
  return checks;
}

CheckResult run_check(const KernelCheck& check, Device& device, Dtype operands) {
  const std::vector<float> expected = check.run(*make_reference_device(), Dtype::f32, check.period);
  const std::size_t width = expected.size() / check.period;
  CheckResult result;
  std::vector<float> first_seen;
  for (const int tokens : check.batches) {
    const std::vector<float> values = check.run(device, operands, tokens);
    for (std::size_t index = 0, place = 0; index < width * tokens;
         ++index, place = place + 1 == expected.size() ? 0 : place + 1) {
      const float value = values.at(index);
      if (!(std::abs(value - expected[place]) <= check.tolerance * (1 + std::abs(expected[place])))) {
        return {fmt::format("value {} of token {} in a batch of {} is {}, not {}", index % width,
                            index / width, tokens, value, expected[place])};
      }
      if (place == first_seen.size()) first_seen.push_back(value);
      result.has_same_bits = result.has_same_bits && value == first_seen[place];
    }
  }
  return result;
}

}  // namespace baton::kernels
