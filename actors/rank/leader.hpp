// The leader is the actor of rank 0 in a prefill, decode or mixed group. It alone schedules steps and owns
// the pages. The other ranks follow its orders, and never decide anything by their own clock or state.
//
// A sequence's pages are freed only after every rank has confirmed that no step or copy still touches them.
#pragma once

#include <deque>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/drafting.hpp"
#include "actors/rank/outlets.hpp"
#include "actors/rank/scheduler.hpp"
#include "actors/rank/step_cost.hpp"
#include "actors/rank/tiers.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Leader {
 public:
  using Inbox = LeaderInbox;

  Leader(const msg::GroupShape& shape, const config::HiCache& hicache);

  // From the coordinator. Credit comes from a gateway.
  void on(Context& context, const msg::Attach& attach);
  void on(Context& context, const msg::ReservePages& reserve);
  void on(Context& context, const msg::Prefill& prefill);
  void on(Context& context, const msg::StartDecode& start);
  void on(Context& context, const msg::Release& release);
  void on(Context& context, const msg::PauseDecode& pause);
  void on(Context& context, const msg::Credit& credit);
  void on(Context& context, const msg::FlushCache& flush);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::FetchKept& fetch);

  // From the ranks.
  void on(Context& context, const msg::StepDone& done);
  void on(Context& context, const msg::KvExpected& expected);
  void on(Context& context, const msg::KvStored& stored);
  void on(Context& context, const msg::HandoffFailed& failed);
  void on(Context& context, const msg::SequenceClosed& closed);
  void on(Context& context, const msg::PagesCopied& copied);

  // About the HiCache manager.
  void on(Context& context, const msg::ManagerUp& up);
  void on(Context& context, const msg::Slots& slots);
  void on(Context& context, const msg::Alarm& alarm);

  void on(Context& context, const msg::PeerDown& down);

  msg::LeaderState snapshot() const;
  void restore(const msg::LeaderState& state);
  msg::Summary summary() const;

 private:
  void form_group(Context& context, const msg::Group& group);
  void open(Context& context, msg::OpenSequence order);
  void begin(Context& context, ScheduledSequence& sequence);
  void close(Context& context, const msg::Attempt& attempt, bool is_preempted = false);
  void close_all(Context& context);
  void drop_overflowed(Context& context, const msg::Attempt& attempt);
  void settle_rows(msg::RunStep& step, const msg::StepDone& done);
  void commit(Context& context, const msg::Token& token);
  void charge_prompts(const msg::RunStep& step, Duration duration);
  void erase(const msg::Attempt& attempt);
  void advance(Context& context);
  void plan_steps(Context& context);
  void hold_for_credit();
  void lose_gateway(Context& context, const msg::Process& gateway);
  std::optional<msg::RunStep> plan_step(Time now);
  void answer_flushes(Context& context);
  void ready_the_prompts(Context& context);
  void note_start(const msg::RunStep& step);
  void note_start(const msg::Attempt& attempt);
  void report(Context& context);
  msg::GroupVitals vitals() const;

  template <AcceptedBy<Orders> Order>
  void broadcast(Context& context, const Order& order) const;

  bool is_from_coordinator(const Context& context) const {
    return attached_ && context.sender().process() == coordinator_;
  }
  // Null for an unknown sequence, and for a closing sequence, since nothing more is reported about it.
  ScheduledSequence* find_open(const msg::Attempt& attempt);

  msg::GroupShape shape_;
  Scheduler scheduler_;
  Tiers tiers_;
  msg::Process coordinator_;
  std::uint64_t session_ = 0;  // As in its Attach.
  bool attached_ = false;
  std::vector<msg::Process> ranks_;
  std::deque<msg::RunStep> steps_;  // The steps in flight. The first is running.
  std::uint64_t steps_done_ = 0;
  msg::PaceState pace_;
  StepCost cost_;
  Drafting drafting_;
  Outlets outlets_;
  msg::CreditState throttling_;
  Time reported_at_{};
  std::deque<msg::LeaderState::Flush> flushes_;  // Not answered yet.
  msg::GroupReport report_;                      // Empty between messages.
};

}  // namespace baton::actors
