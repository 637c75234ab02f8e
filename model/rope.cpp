// Frequencies and angles are rounded to f32 where transformers rounds them: at a far position that rounding
// is a visible part of the angle.
#include "model/rope.hpp"

#include <cmath>
#include <numbers>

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

}  // namespace

Rope::Rope(const Spec& spec) {
  for (int channel = 0; channel < spec.head_dim; channel += 2) {
    const float exponent = static_cast<float>(channel) / static_cast<float>(spec.head_dim);
    const float frequency = 1 / static_cast<float>(std::pow(spec.rope_theta, exponent));
    frequencies_.push_back(spec.rope_scaling ? static_cast<float>(scaled(frequency, *spec.rope_scaling))
                                             : frequency);
  }
}

void Rope::append_rotation(int position, std::vector<float>& rotations) const {
  const auto at = static_cast<float>(position);
  for (const float frequency : frequencies_) rotations.push_back(std::cos(at * frequency));
  for (const float frequency : frequencies_) rotations.push_back(std::sin(at * frequency));
}

}  // namespace baton::model
