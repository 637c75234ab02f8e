// The short convolution and the delta rule against their references. Every state starts out full of NaN.
#include "tests/kernels/devices.hpp"
#include "tests/kernels/schedules.hpp"

namespace baton::kernels::testing {
namespace {

using check::DeltaLayer;

// Each sequence runs in one step, then in mixed steps, and then token by token.
void check_delta_net(const DeltaShape& shape, int key_heads, const std::vector<Chunk>& sequences) {
  INFO("keys of ", shape.key_width, ", values of ", shape.value_width, ", ", shape.taps, " taps");
  const auto run_on = [&](Device& device, const std::vector<int>& sizes) {
    DeltaLayer layer(device, Dtype::f32, shape, key_heads, static_cast<int>(sequences.size()));
    return run_in_chunks(layer, sequences, sizes);
  };
  const std::vector<float> expected = run_on(reference_device(), {INT32_MAX});
  for_each_device([&](Device& device) {
    const std::vector<float> whole = run_on(device, {INT32_MAX});
    check_close(whole, expected, sum_tolerance);
    check_close(run_on(device, {2, 1, 9, 3, 17}), whole, 0);
    check_close(run_on(device, {1}), whole, 0);
  });
}

TEST_CASE("a gated delta net gives the same bits in any chunks") {
  check_delta_net({16, 16, 1, 2}, 1, {{0, 0, 41}, {1, 0, 1}, {2, 0, 8}});
  check_delta_net({48, 32, 3, max_conv_taps}, 2, {{0, 0, 19}, {1, 0, 9}});
  check_delta_net({128, 128, 2, 4}, 1, {{0, 0, 11}, {1, 0, 2}});
}

TEST_CASE("a gated delta net with the widest heads") {
  check_delta_net({144, 16, 1, 3}, 1, {{0, 0, 10}});
  check_delta_net({max_delta_head_dim, max_delta_head_dim, 3, 4}, 1, {{0, 0, 3}});
}

TEST_CASE("sequences at position 0 may share a state, as the padding of a graph does") {
  const DeltaShape shape{32, 16, 2, 4};
  for_each_device([&](Device& device) {
    DeltaLayer padded_steps(device, Dtype::f32, shape, 1, 2);
    DeltaLayer plain_steps(device, Dtype::f32, shape, 1, 2);
    for (int position = 0; position < 5; ++position) {
      const Chunk real{0, position, 1};
      const Chunk padding{1, 0, 1};
      const std::vector<float> expected = plain_steps.step({&real, 1});
      std::vector<float> results = padded_steps.step(std::array{real, padding, padding, padding});
      results.resize(expected.size());
      check_close(results, expected, 0);
    }
  });
}

}  // namespace
}  // namespace baton::kernels::testing
