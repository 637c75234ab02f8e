// Surveys the supervision tree for `baton console`. It asks the node, then each child that an answer names,
// and reports what it has when all have answered or its patience ends. A frozen actor cannot hold it up.
// Each worker node's own console surveys that node.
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
