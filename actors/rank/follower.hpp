// The follower is the actor of every rank but rank 0. It decides nothing: it relays the leader's orders to
// its executor, and the executor's answers to the leader.
#pragma once

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Follower {
 public:
  using Inbox = FollowerInbox;

  void on(Context& context, const msg::JoinGroup& join) {
    *state_.mutable_leader() = join.members(0).process();
    context.send(executor(context.process()), join);
  }

  template <AcceptedBy<Orders> Order>
  void on(Context& context, const Order& order) {
    context.send(executor(context.process()), order);
  }

  template <AcceptedBy<Answers> Answer>
  void on(Context& context, const Answer& answer) {
    context.send(leader(state_.leader()), answer);
  }

  msg::FollowerState snapshot() const { return state_; }
  void restore(const msg::FollowerState& state) { state_ = state; }

  msg::Summary summary() const {
    msg::Summary summary;
    summary.set_state("running");
    if (state_.has_leader()) summary.set_detail("follows " + state_.leader().name());
    return summary;
  }

 private:
  msg::FollowerState state_;
};

}  // namespace baton::actors
