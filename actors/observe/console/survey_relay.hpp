// On a front node that does not coordinate, the survey relay asks the node that does for a survey of the
// whole cluster. If that node does not answer in time, or there is none, the survey shows this node alone.
#pragma once

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class SurveyRelay {
 public:
  using Inbox = SurveyRelayInbox;

  void on(Context&, const msg::Joined& joined) { *state_.mutable_joined_node() = joined.node(); }
  void on(Context& context, const msg::Parted& parted);
  void on(Context& context, const msg::TakeSurvey& take);
  void on(Context& context, const msg::Survey& survey);
  void on(Context& context, const msg::Alarm& alarm);

  msg::SurveyRelayState snapshot() const { return state_; }
  void restore(const msg::SurveyRelayState& state) { state_ = state; }
  msg::Summary summary() const { return {}; }

 private:
  using Question = msg::SurveyRelayState::Question;

  void ask(Context& context, Question& question, const msg::Process& node);
  // Asks this node's own console instead, for the questions that were to be answered by then.
  void give_up_until(Context& context, Time time);

  msg::SurveyRelayState state_;
};

}  // namespace baton::actors
