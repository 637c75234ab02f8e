// Frequencies are rounded to f32 where transformers rounds them: at a far position that rounding is a visible
// part of the angle.
#include "model/forward/step/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/ops/mla.hpp"

namespace baton::model {
namespace {

double scaled(double frequency, const Llama3RopeScaling& scaling) {
  const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
  if (turns >= scaling.high_frequency_factor) return frequency;
  if (turns <= scaling.low_frequency_factor) return frequency / scaling.factor;
  const double kept =
      (turns - scaling.low_frequency_factor) / (scaling.high_frequency_factor - scaling.low_frequency_factor);
  return (1 - kept) * frequency / scaling.factor + kept * frequency;
}

// YaRN's ramp: from 0 for the pairs whose frequency is left alone, to 1 for those that are fully
// interpolated.
float slowed_share(int pair, int channels, double theta, const YarnScaling& yarn) {
  const auto pair_with = [&](double turns) {
    return channels * std::log(yarn.original_context / (turns * 2 * std::numbers::pi)) /
           (2 * std::log(theta));
  };
  const double fast = pair_with(yarn.beta_fast);
  const double slow = pair_with(yarn.beta_slow);
  const double low = std::max(yarn.truncates ? std::floor(fast) : fast, 0.0);
  const double high = std::min(yarn.truncates ? std::ceil(slow) : slow, channels - 1.0);
  return static_cast<float>(std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0));
}

}  // namespace

Rope::Rope(const RopeSpec& spec, int block_tokens) : block_tokens_(block_tokens) {
  const auto& [channels, theta, scaling, still_pairs] = spec;
  for (int channel = 0; channel < channels; channel += 2) {
    const float exponent = static_cast<float>(channel) / static_cast<float>(channels);
    float frequency = 1 / static_cast<float>(std::pow(theta, exponent));
    if (const auto* llama3 = std::get_if<Llama3RopeScaling>(&scaling)) {
      frequency = static_cast<float>(scaled(frequency, *llama3));
    } else if (const auto* yarn = std::get_if<YarnScaling>(&scaling)) {
      const float slowed = slowed_share(channel / 2, channels, theta, *yarn);
      frequency = frequency / static_cast<float>(yarn->factor) * slowed + frequency * (1 - slowed);
      magnitude_ = static_cast<float>(yarn->magnitude);
    }
    frequencies_.push_back(channel < channels - 2 * still_pairs ? frequency : 0);
  }
}

std::vector<Rope> ropes_of(const Spec& spec) {
  const RopeSpec& main = spec.attention.rope;
  if (spec.has(Mixer::sliding_gqa)) return {Rope(main), Rope(spec.sliding.rope)};
  if (!spec.has(Mixer::compressed)) return {Rope(main)};
  RopeSpec with_blocks{main.channels, spec.compressed.rope_theta, main.scaling};
  if (auto* yarn = std::get_if<YarnScaling>(&with_blocks.scaling)) yarn->magnitude = 1;
  return {Rope({main.channels, main.theta}), Rope(with_blocks),
          Rope(with_blocks, kernels::index_block_tokens),
          Rope(with_blocks, CompressedSpec::long_block_tokens)};
}

}  // namespace baton::model
