// The cost model: learns how long a group's steps take from what they hold.
//
// A step takes a fixed time, plus a time for each token, plus a time for each token's position, since a token
// attends to all those before it. Prompt tokens and decode tokens have separate coefficients: a chunk of a
// prompt reads its KV once for all of its tokens.
#pragma once

#include <array>
#include <span>

#include "messages/state.pb.h"

namespace baton::actors {

// What a step holds. As a model's coefficients: the seconds that one of each takes.
struct StepTerms {
  double steps = 0;
  double prompt_tokens = 0;
  double prompt_positions = 0;  // Summed over the tokens.
  double decode_tokens = 0;
  double decode_positions = 0;

  double seconds_for(const StepTerms& work) const;
};

StepTerms work_of(const msg::StepDone& done);
StepTerms work_of(const msg::RunStep& step);

struct StepSample {
  StepTerms work;
  double seconds = 0;
  double weight = 1;  // Of its squared relative error.
};

// The least-squares fit with no negative coefficient. A term is used only if it improves the fit noticeably.
// So a time that the samples cannot attribute counts as fixed: one nearly empty step says nothing about a
// token's cost.
StepTerms fit_step_cost(std::span<const StepSample> samples);

// Keeps an average for each kind of step, so that thousands of small steps do not erase what a few large ones
// showed.
class StepCost {
 public:
  void note(const msg::StepDone& done);

  // All zero until the first step.
  StepTerms coefficients() const;
  // The most prompt tokens that a remembered kind of step holds.
  int largest_chunk() const;
  int measured_to() const { return state_.measured_to(); }

  const msg::StepCostState& snapshot() const { return state_; }
  void restore(const msg::StepCostState& state) { state_ = state; }

 private:
  void forget_stale_kinds();
  void fit();

  msg::StepCostState state_;
};

}  // namespace baton::actors
