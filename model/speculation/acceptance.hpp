// Measures how often a drafter is right.
#pragma once

#include <algorithm>
#include <array>

namespace baton::model {

// The share of a drafter's recent guesses that were right.
class HitRate {
 public:
  // What was expected weighs as much as four guesses.
  double estimate(double expected) const { return (right_ + 4 * expected) / (guesses_ + 4); }

  // It remembers about the last `memory` guesses.
  void note(bool was_right, double memory = 32) {
    fade(memory);
    right_ += was_right ? 1 : 0;
    guesses_ += 1;
  }

  void fade(double memory) {
    right_ *= 1 - 1 / memory;
    guesses_ *= 1 - 1 / memory;
  }

 private:
  double right_ = 0;
  double guesses_ = 0;
};

// Turns one drafter's confidence into a chance, for one sequence.
class Acceptance {
 public:
  double chance(float confidence) const { return bins_[bin_of(confidence)].estimate(confidence); }
  void note(float confidence, bool was_right) { bins_[bin_of(confidence)].note(was_right); }

 private:
  static constexpr int bin_count = 8;

  static int bin_of(float confidence) {
    return std::clamp(static_cast<int>(confidence * bin_count), 0, bin_count - 1);
  }

  std::array<HitRate, bin_count> bins_;
};

}  // namespace baton::model
