// The roster is the actor on the front's node that lists the worker nodes. It lets a worker join, and ends
// the worker's session when the worker falls silent. It passes the workers' news to the front, and the
// front's orders to the workers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/node/membership/pulse.hpp"
#include "actors/protocol/addresses.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Roster {
 public:
  using Inbox = RosterInbox;

  // `card` and `groups` describe the front's node.
  Roster(const config::Config& config, msg::NodeCard card, std::vector<msg::GroupShape> groups);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::PeerDown& down);

  // From the workers. The roster's own node also sends GroupDown, to be passed on to the workers' ranks.
  void on(Context& context, const msg::Join& join);
  void on(Context& context, const msg::NodeLeaving& leaving);
  void on(Context& context, const msg::GroupUp& up);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GroupLeaving& leaving);
  void on(Context& context, const msg::ManagerUp& up);

  // From the processes on the roster's own host.
  void on(Context& context, const msg::FrontUp& up);
  void on(Context& context, const msg::FrontDown& down);
  void on(Context& context, const msg::Failed& failed);
  void on(Context& context, const msg::GroupVacated& vacated);
  void on(Context& context, const msg::SignalProcess& order);

  msg::RosterState snapshot() const { return state_; }
  void restore(const msg::RosterState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  using Worker = msg::RosterState::Worker;

  void consider(Context& context, const msg::Join& join);
  std::optional<std::string> objection_to(const msg::Join& join) const;
  std::optional<std::string> node_with(const std::string& group, const std::string& besides) const;
  void begin_session(Context& context, const msg::Join& join);
  void end_session(Context& context, Worker& worker, const std::string& reason);
  void welcome(Context& context, const msg::Join& join) const;
  void lose(Context& context, msg::GroupEntry& entry, const std::string& reason, Time back_at) const;
  void tell_front(Context& context, const msg::GroupEntry& entry) const;
  void tell_other_nodes(Context& context, const msg::GroupDown& down) const;

  // Each of these returns null if it finds nothing.
  Worker* worker_named(const std::string& name);
  Worker* session_of(const msg::Process& process);
  msg::GroupEntry* entry_of(const msg::Process& sender, std::string_view group);

  Duration longest_silence_;
  Pulse pulse_;
  msg::NodeCard card_;
  std::vector<msg::GroupShape> own_groups_;
  msg::RosterState state_;
};

}  // namespace baton::actors
