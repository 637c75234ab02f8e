// The check of the gated delta net's kernels.
#include <fmt/core.h>

#include "kernels/check/kinds.hpp"
#include "kernels/check/sample_layers.hpp"

namespace baton::kernels::check {
namespace {

// The batch of this size has a chunk between two single tokens, so the chunk's state is both read and
// written. The chunk is longer than a GPU's tile. The smaller batch runs token by token.
constexpr int delta_prompt = 11;

std::vector<float> check_delta_net(Device& device, Dtype operands, int tokens, const DeltaShape& shape) {
  DeltaLayer layer(device, operands, shape, 2, 1);
  std::vector<float> results;
  for (Chunk chunk; chunk.first_position < tokens; chunk.first_position += chunk.tokens) {
    chunk.tokens = tokens == delta_prompt && chunk.first_position == 1 ? tokens - 2 : 1;
    std::ranges::copy(layer.step({&chunk, 1}), std::back_inserter(results));
  }
  return results;
}

}  // namespace

void add_delta_net_checks(const KernelScope& scope, std::vector<KernelCheck>& checks) {
  const DeltaShape shape = scope.delta_net;
  if (shape.key_width == 0) return;
  checks.push_back({fmt::format("gated delta net with heads of {} by {}", shape.key_width, shape.value_width),
                    sum_tolerance + step_of(scope.operands),
                    delta_prompt,
                    {shape.taps + 1, delta_prompt},
                    [=](Device& device, Dtype operands, int tokens) {
                      return check_delta_net(device, operands, tokens, shape);
                    }});
}

}  // namespace baton::kernels::check
