// Measures how often one drafter is right about one sequence, and turns the drafter's confidence into a
// chance.
//
// Nothing is shared between sequences, so the lengths of a client's drafts say nothing about other clients'
// answers.
#pragma once

#include <algorithm>
#include <array>

namespace baton::model {

class Acceptance {
 public:
  double chance(float confidence) const { return bins_[bin_of(confidence)].rate(confidence); }
  // Of a guess that has yet to be made.
  double usual_chance() const { return all_.rate(first_chance); }

  void note(float confidence, bool was_right) {
    bins_[bin_of(confidence)].add(was_right);
    all_.add(was_right);
  }
  // For each token that the drafter was not asked about. So a drafter that was given up gets another try in
  // time.
  void fade() { all_.scale(0.98); }

 private:
  static constexpr int bin_count = 8;
  static constexpr double first_chance = 0.7;

  struct Counts {
    double right = 0;
    double guesses = 0;

    // What was expected weighs as much as this many guesses.
    double rate(double expected) const { return (right + 4 * expected) / (guesses + 4); }
    void scale(double factor) { *this = {right * factor, guesses * factor}; }
    // It remembers about the last 32 guesses.
    void add(bool was_right) {
      scale(31.0 / 32);
      right += was_right ? 1 : 0;
      guesses += 1;
    }
  };

  static int bin_of(float confidence) {
    return std::clamp(static_cast<int>(confidence * bin_count), 0, bin_count - 1);
  }

  std::array<Counts, bin_count> bins_;
  Counts all_;
};

}  // namespace baton::model
