// The console actor surveys the supervision tree for `baton console`. It asks the node for a summary, and
// then each child that a summary names. It reports when all have answered or after a timeout, so a frozen
// actor cannot hold it up. A worker node is surveyed by its own console actor.
#pragma once

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Console {
 public:
  using Inbox = ConsoleInbox;

  explicit Console(int node_pid) : node_pid_(node_pid) {}

  void on(Context& context, const msg::TakeSurvey& take);
  void on(Context& context, const msg::Description& description);
  void on(Context& context, const msg::Survey& survey);
  void on(Context& context, const msg::Alarm& alarm);

  msg::ConsoleState snapshot() const { return state_; }
  void restore(const msg::ConsoleState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  void begin_survey(Context& context);
  void add(Context& context, const msg::Child& child, int position);
  void insert(const msg::SurveyedActor& actor, int position);
  int position_of(const msg::Address& address) const;
  void count_answer(Context& context);
  void finish_survey(Context& context);

  int node_pid_;
  msg::ConsoleState state_;
};

}  // namespace baton::actors
