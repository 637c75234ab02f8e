// The checks that a rank makes at start, for every kernel.
#include "kernels/check/usual_checks.hpp"
#include "tests/kernels/devices.hpp"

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
