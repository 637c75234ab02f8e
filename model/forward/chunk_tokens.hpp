// How many prompt tokens a step takes, unless the config says.
#pragma once

#include <algorithm>

#include "model/spec/spec.hpp"

namespace baton::model {

// A GPU needs thousands of tokens to be busy.
inline constexpr int gpu_chunk_tokens = 4096;

// On a CPU, a small chunk keeps steps short enough for streams to flow. But a step reads all of a MoE's
// experts, and an expert needs about 32 tokens for its arithmetic to take longer than that.
inline int cpu_chunk_tokens(const Spec& spec) {
  const int filling_experts = spec.has_experts() ? 32 * spec.moe.rule.experts / spec.moe.rule.picks : 0;
  return std::clamp(filling_experts, 256, 1024);
}

}  // namespace baton::model
