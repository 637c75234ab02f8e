// How a family's checkpoints hold the routed experts of one layer.
#pragma once

#include <cstdint>

namespace baton::model {

enum class ExpertTensors : std::uint8_t {
  separate,           // experts.N.gate_proj, up_proj and down_proj.
  separate_deepseek,  // experts.N.w1, w3 and w2.
  // experts.gate_up_proj is [experts, 2 * width, hidden], gate rows first, and experts.down_proj is [experts,
  // hidden, width]. Some checkpoints of these families are `separate` instead: see WeightFormats.
  stacked,
  // gpt-oss: stacked, with biases. Even outputs of gate_up_proj are gates, and odd ones belong to the up
  // projection. The matrices are MXFP4, or else unquantized and transposed.
  interleaved
};

}  // namespace baton::model
