// The leader's part in speculative decoding: it prices drafts, and decides whether a step may have any. The
// ranks choose the drafts, since only they see tokens.
//
// After a step with drafts, only the ranks know where each sequence stands. So no step is planned until that
// one is done, and the device pauses for a round trip. Drafts are allowed only while they gain more than that
// pause.
#pragma once

#include "actors/protocol/time.hpp"
#include "actors/rank/scheduler.hpp"
#include "actors/rank/step_cost.hpp"

namespace baton::actors {

class Drafting {
 public:
  // Completes a step that is about to be sent. `is_alone`: no other step is in flight.
  void plan(msg::RunStep& step, Scheduler& scheduler, const StepCost& cost, Time now, bool is_alone);
  void note(const msg::RunStep& step, const msg::StepDone& done, Time now);
  void forget_answers() { state_.set_forgets_answers(true); }

  void report(msg::GroupVitals& vitals) const {
    *vitals.mutable_drafts() = state_.counts();
    vitals.set_drafting_seconds(state_.seconds());
  }
  const msg::DraftingState& snapshot() const { return state_; }
  void restore(const msg::DraftingState& state) { state_ = state; }

 private:
  msg::DraftingState state_;
};

}  // namespace baton::actors
