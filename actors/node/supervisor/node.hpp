// The node actor is the root of a host's supervision tree (one_for_one). It has a supervisor for its gateway,
// one for the coordinator, one for the HiCache manager and one for each group, as far as it runs them. It
// tells those processes about each other, and shuts them down in order.
//
// While another node coordinates, this one sends its news to that node's roster, for as long as its uplink
// has a session there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/actor.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Node {
 public:
  using Inbox = NodeInbox;

  Node(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::ChildrenUp& up);
  void on(Context& context, const msg::ChildrenDown& down);
  void on(Context& context, const msg::ChildrenGone& gone);
  void on(Context& context, const msg::Stopped& stopped);
  void on(Context& context, const msg::Shutdown& shutdown);
  void on(Context& context, const msg::Drained& drained);

  void on(Context& context, const msg::WeightsDamaged& damaged);

  // These are in node_reload.cpp.
  void on(Context& context, const msg::Reload& order) const;
  void on(Context& context, const msg::Reconfigure& order);
  void on(Context& context, const msg::Retired& retired);
  void on(Context&, const msg::StaleFiles& stale) { *state_.mutable_stale_files() = stale; }

  // From the uplink.
  void on(Context& context, const msg::Joined& joined);
  void on(Context& context, const msg::Parted& parted);
  void on(Context& context, const msg::Unwelcome& unwelcome);
  void on(Context& context, const msg::Follow& follow);
  void on(Context& context, const msg::Coordinate& order);

  // From the coordinator or the console, perhaps through other nodes.
  void on(Context& context, const msg::GroupVacated& vacated);
  void on(Context& context, const msg::Failed& failed) const;
  void on(Context& context, const msg::Blame& blame);
  void on(Context& context, const msg::GroupLeaving& leaving) const;
  void on(Context& context, const msg::Settings& settings);
  void on(Context& context, const msg::CancelRequest& order) const;
  void on(Context& context, const msg::SignalProcess& order) const;

  // Makes the supervisor that the node spawns under this path.
  std::unique_ptr<Actor> make_supervisor(const std::string& path) const;

  msg::NodeState snapshot() const { return state_; }
  void restore(const msg::NodeState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  using State = msg::NodeState;
  using Entry = msg::GroupEntry;

  Entry& entry_of(const std::string& group);
  // False if the order is for a process of this node, and counts. Otherwise it is passed on, or dropped.
  template <AcceptedBy<NodeOrders> Order>
  bool passes_on(Context& context, const msg::Process& target, const Order& order) const;
  void welcome_coordinator(Context& context, const msg::Process& coordinator);
  void lose_coordinator(Context& context, bool keeps_failing);
  // Null for none.
  void use_coordinator(Context& context, const msg::Process* coordinator);
  void tell_of_coordinator(Context& context) const;
  void welcome_manager(Context& context, const msg::Process& manager);
  void share_settings(Context& context) const;
  void tell_flaw(Context& context, msg::Fitness::Flaw flaw, bool has_flaw) const;
  // Where news for the coordinator goes: to its router, or to the roster of its node. Nullopt while no news
  // should be sent.
  std::optional<Ref<GroupNews>> way_to_coordinator() const;
  void begin_session(Context& context);
  void tell_all(Context& context) const;
  void tell(Context& context, const Entry& entry) const;
  void tell_of_manager(Context& context, const Entry& entry) const;
  void blame_for_weights(Context& context) const;
  void leave_after_gateway(Context& context);

  void change_limits(Context& context, const msg::Limits& limits);
  void regroup(Context& context);
  void retire(Context& context);
  void start_successor(Context& context);
  void undo_change(Context& context, const std::string& reason);
  void finish_change(Context& context);
  void end_regrouping(Context& context);
  bool is_changing(const std::string& group, msg::GroupChange::Phase phase) const;
  void tell_of_members(Context& context) const;
  std::vector<msg::GroupShape> running_shapes() const;
  std::string describe_regrouping() const;

  void begin_to_leave(Context& context);
  void leave_once_unneeded(Context& context);
  void save_and_stop(Context& context);
  void give_up(Context& context, const std::string& error);
  void stop_all(Context& context);
  std::vector<std::string> supervisors() const;

  config::Recovery recovery_;
  Duration drain_timeout_;
  msg::NodeCard card_;
  bool has_gateway_;
  bool may_coordinate_;
  bool has_election_;
  bool has_uplink_;
  bool has_roster_;
  bool has_hicache_;
  bool allows_faults_;
  State state_;
};

template <AcceptedBy<NodeOrders> Order>
bool Node::passes_on(Context& context, const msg::Process& target, const Order& order) const {
  const msg::Process& sender = context.sender().process();
  if (sender.name() == coordinator_name && sender != state_.coordinator()) return true;
  if (target.node() == context.process().node()) return target.boot() != context.process().boot();
  if (state_.coordinates() && has_roster_) context.send(roster(context.process()), order);
  if (state_.joined()) context.send(roster(state_.joined_node()), order);
  return true;
}

}  // namespace baton::actors
