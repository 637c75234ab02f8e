// The rechecker computes a sample of its gateway's answers again, and compares their bits. That finds a
// failing GPU or bad memory, which gives wrong text and no error.
//
// It runs one trial at a time, as a request of its own that uses no cache and yields to every other. After a
// difference, each group that had a part in it computes the answer alone. A group is blamed if it alone
// repeats the difference: against two others that agree, or else on an answer that has passed a recheck
// before.
#pragma once

#include <deque>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Rechecker {
 public:
  using Inbox = RecheckerInbox;

  // A sample, or the result of the running trial.
  void on(Context& context, const msg::Answered& answered);
  // The running trial has no result.
  void on(Context& context, const msg::Ended& ended);
  void on(Context& context, const msg::Alarm& alarm);

  msg::RecheckerState snapshot() const;
  void restore(const msg::RecheckerState& state);
  msg::Summary summary() const;

 private:
  using State = msg::RecheckerState;

  void add_sample(Context& context, const msg::Answered& sample);
  void note_result(Context& context, const std::string& group, std::uint64_t digest);
  void note_difference(Context& context, const std::string& group);
  void keep_as_witness(const msg::Answered& sample, const std::string& rechecked_on);
  void judge(Context& context);
  void blame(Context& context, const std::string& group, const std::string& reason);
  void give_up(Context& context);
  void close_case(Context& context);
  void run_trial(Context& context);
  const msg::Answered* witness() const;

  std::deque<msg::Answered> samples_;  // The first is under examination.
  State state_;                        // Without the samples.
};

}  // namespace baton::actors
