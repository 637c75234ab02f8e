// The roster lists the worker nodes, which here are all nodes but its own, while its node coordinates. It
// lets a worker join, and ends the worker's session when the worker falls silent. It passes the workers' news
// to the coordinator, and orders to the workers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/pulse.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Roster {
 public:
  using Inbox = RosterInbox;

  // `card` and `groups` describe the roster's own node.
  Roster(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::PeerDown& down);

  // From the workers.
  void on(Context& context, const msg::Join& join);
  void on(Context& context, const msg::NodeLeaving& leaving);
  void on(Context& context, const msg::GroupUp& up);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GroupLeaving& leaving);
  void on(Context& context, const msg::ManagerUp& up);
  void on(Context& context, const msg::Blame& blame);

  // From the roster's own node.
  void on(Context& context, const msg::Coordinate& order);
  void on(Context& context, const msg::FrontUp& up);
  void on(Context& context, const msg::FrontDown& down);
  void on(Context& context, const msg::Settings& settings);
  void on(Context& context, const msg::Members& members);

  // From any node, for the node of the process that the order names.
  void on(Context& context, const msg::Failed& order) { pass_on(context, order.process(), order); }
  void on(Context& context, const msg::GroupVacated& order) { pass_on(context, order.leader(), order); }
  void on(Context& context, const msg::SignalProcess& order) { pass_on(context, order.process(), order); }
  void on(Context& context, const msg::CancelRequest& order) { pass_on(context, order.front(), order); }
  void on(Context& context, const msg::Reload& order) { pass_on(context, order.node(), order); }

  msg::RosterState snapshot() const { return state_; }
  void restore(const msg::RosterState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  using Worker = msg::RosterState::Worker;

  template <AcceptedBy<NodeOrders> Order>
  void pass_on(Context& context, const msg::Process& target, const Order& order) {
    if (!state_.has_epoch()) return;
    if (target.node() == context.process().node()) return context.send(node(context.process()), order);
    if (session_of(target) != nullptr) context.send(uplink(target), order);
  }

  void reset(const msg::Epoch& epoch);
  void expect_workers();
  void begin_term(Context& context) const;
  void note_isolation(Context& context);
  void consider(Context& context, const msg::Join& join);
  std::optional<std::string> objection_to(const msg::Join& join) const;
  std::optional<std::string> node_with(const std::string& group, const std::string& besides) const;
  void begin_session(Context& context, const msg::Join& join);
  void end_session(Context& context, Worker& worker, const std::string& reason);
  msg::Welcome welcome_for(const Worker& worker) const;
  void welcome(Context& context, const Worker& worker, const msg::Join& join) const;
  void update_workers(Context& context) const;
  void lose(Context& context, msg::GroupEntry& entry, const std::string& reason, Time back_at) const;
  void tell_front(Context& context, const msg::GroupEntry& entry) const;

  // Each of these returns null if it finds nothing.
  Worker* worker_named(const std::string& name);
  Worker* session_of(const msg::Process& process);
  msg::GroupEntry* entry_of(const msg::Process& sender, std::string_view group);

  std::string first_node_;
  bool has_election_;
  Duration longest_silence_;
  Pulse pulse_;
  msg::NodeCard card_;
  msg::RosterState state_;
};

}  // namespace baton::actors
