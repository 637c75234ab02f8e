// The root of a host's supervision tree (one_for_one): a supervisor for the front, one for the HiCache
// manager and one for each group. It tells them of each other, and takes the cluster down in order.
#pragma once

#include <string>
#include <vector>

#include "actors/protocol.hpp"
#include "actors/runtime/actor.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Node {
 public:
  using Inbox = NodeInbox;

  Node(const std::vector<msg::GroupShape>& groups, const config::Config& config);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::ChildrenUp& up);
  void on(Context& context, const msg::ChildrenDown& down);
  void on(Context& context, const msg::ChildrenGone& gone);
  void on(Context& context, const msg::Stopped& stopped);
  void on(Context& context, const msg::Shutdown& shutdown);
  void on(Context& context, const msg::Drained& drained);

  // From the console.
  void on(Context& context, const msg::Settings& settings);
  void on(Context& context, const msg::CancelRequest& order);
  void on(Context& context, const msg::SignalProcess& order) const;

  // The supervisor that it spawns under this path.
  std::unique_ptr<Actor> make_supervisor(const std::string& path) const;

  msg::NodeState snapshot() const { return state_; }
  void restore(const msg::NodeState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  using State = msg::NodeState;

  State::Entry& entry_of(const std::string& group);
  void welcome_manager(Context& context, const msg::Process& manager);
  void tell_front_all(Context& context) const;
  void tell_front(Context& context, const State::Entry& entry) const;
  void tell_of_manager(Context& context, const State::Entry& entry) const;
  void tell_ranks(Context& context, const State::Entry& lost) const;
  void stop_all(Context& context);
  std::vector<std::string> supervisors() const;

  config::Recovery recovery_;
  Duration drain_timeout_;
  bool has_hicache_;
  bool allows_faults_;
  State state_;
};

}  // namespace baton::actors
