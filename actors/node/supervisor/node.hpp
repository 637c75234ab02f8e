// The node actor is the root of a host's supervision tree (one_for_one). It has a supervisor for the front,
// one for the HiCache manager and one for each group. It tells those processes about each other, and shuts
// them down in order.
//
// A worker node has no front. It sends its news to the roster, for as long as its uplink has a session there.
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

  // From the uplink.
  void on(Context& context, const msg::Joined& joined);
  void on(Context& context, const msg::Parted& parted);
  void on(Context& context, const msg::Unwelcome& unwelcome);

  // From the front or the roster. GroupDown here is about another node's group.
  void on(Context& context, const msg::GroupVacated& vacated);
  void on(Context& context, const msg::GroupDown& down) const;

  // From the console.
  void on(Context& context, const msg::GroupLeaving& leaving) const;
  void on(Context& context, const msg::Settings& settings);
  void on(Context& context, const msg::CancelRequest& order);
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
  void welcome_front(Context& context, const msg::Process& front);
  void lose_front(Context& context);
  void welcome_manager(Context& context, const msg::Process& manager);
  // Where news for the front goes: to the router, or on a worker to the roster. Nullopt while no news should
  // be sent.
  std::optional<Ref<GroupNews>> way_to_front(const Context& context) const;
  void tell_front_all(Context& context) const;
  void tell_front(Context& context, const Entry& entry) const;
  void tell_of_manager(Context& context, const Entry& entry) const;
  void tell_ranks(Context& context, const Entry& lost) const;

  void begin_to_leave(Context& context);
  void leave_once_unneeded(Context& context);
  void save_and_stop(Context& context);
  void give_up(Context& context, const std::string& error);
  void stop_all(Context& context);
  std::vector<std::string> supervisors() const;

  config::Recovery recovery_;
  Duration drain_timeout_;
  msg::NodeCard card_;
  bool is_worker_;
  bool has_roster_;
  bool has_hicache_;
  bool allows_faults_;
  State state_;
};

}  // namespace baton::actors
