// The settings of RoPE (rotary position embedding), and how they are read from config.json.
#pragma once

#include <variant>

#include "model/spec/config_section.hpp"

namespace baton::model {

// Llama 3's RoPE scaling: divides the low frequencies by `factor`, and blends between the two bounds.
struct Llama3RopeScaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  int original_context = 0;
};

// YaRN's RoPE scaling: divides by `factor` the frequencies that make under `beta_slow` full turns in the
// original context, keeps those that make over `beta_fast`, and blends between them.
struct YarnScaling {
  double factor = 1;
  double beta_fast = 0;
  double beta_slow = 0;
  int original_context = 0;
  double magnitude = 1;     // Multiplies RoPE's cosines and sines.
  double score_factor = 1;  // Multiplies MLA's attention scores.
  bool truncates = true;    // The blend starts and ends at whole pairs.
};

using RopeScaling = std::variant<std::monostate, Llama3RopeScaling, YarnScaling>;

struct RopeSpec {
  int channels = 0;
  double theta = 10000;
  RopeScaling scaling;
  int still_pairs = 0;  // This many of the last pairs have a frequency of 0.
};

// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`. `defaults` has the family's values.
// `max_context` stands in for a scaling's original context.
RopeSpec read_rope(const Section& config, const RopeSpec& defaults, int max_context);

// Reads only the theta and the scaling of one object, such as `rope_parameters`.
RopeSpec read_rope_section(const Section& config, const Section& rope, RopeSpec defaults, int max_context);

// The `partial_rotary_factor` of the config's RoPE section, or else that of its top.
double read_rotary_share(const Section& config, double fallback);

// Refuses every `partial_rotary_factor` but 1 in the config's RoPE sections, and with `also_at_top` at its
// top.
void refuse_partial_rope(const Section& config, bool also_at_top = true);

}  // namespace baton::model
