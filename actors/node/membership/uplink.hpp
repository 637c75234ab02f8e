// The uplink is a node's end of its session with the roster of the node that coordinates. It sends Join until
// it is welcomed, and tells its node when a session begins and ends. It passes on only the orders of that
// session, so a coordinator that was deposed can do no harm here.
//
// Without etcd, that node is always the first of the config. With etcd, the uplink also takes part in the
// election.
#pragma once

#include <string>
#include <vector>

#include "actors/node/membership/election.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/pulse.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Uplink {
 public:
  using Inbox = UplinkInbox;

  Uplink(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::Welcome& welcome);
  void on(Context& context, const msg::Unwelcome& unwelcome);
  void on(Context& context, const msg::PeerDown& down);
  void on(Context& context, const msg::Settings& settings);
  void on(Context&, const msg::Members& members) { *state_.mutable_groups() = members.groups(); }

  template <AcceptedBy<NodeOrders> Order>
  void on(Context& context, const Order& order) const {
    if (is_joined_with(context.sender().process())) context.send(node(context.process()), order);
  }

  void on(Context& context, const msg::EpochNews& news);
  template <AcceptedBy<Accepts<msg::Ballot, msg::Fitness, msg::ResetEpoch>> News>
  void on(Context& context, const News& news) {
    if (!has_election_) return;
    const msg::Epoch before = election_.highest();
    election_.on(context, news);
    if (election_.highest() != before) unfollow(context);
  }

  msg::UplinkState snapshot() const;
  void restore(const msg::UplinkState& state);
  msg::Summary summary() const;

 private:
  void refuse_followed(Context& context, const msg::Welcome& welcome) const;
  void pass_on_changes(Context& context, const msg::Welcome& welcome);
  void ask_to_join(Context& context);
  void end_session(Context& context, const std::string& reason);
  void unfollow(Context& context);
  bool is_followed(const msg::Process& process) const {
    return state_.has_followed() && process.node() == state_.followed().node();
  }
  bool is_joined_with(const msg::Process& process) const {
    return has_joined() && is_followed(process) && process.boot() == state_.joined_boot();
  }
  const std::string& followed_name() const;
  std::string describe_wait(const std::string& reason) const;
  bool has_joined() const { return state_.vitals().joined(); }
  Pulse pulse() const { return Pulse(Duration(state_.longest_silence())); }

  config::Node first_node_;
  bool has_election_;
  bool has_relay_;
  msg::NodeCard card_;
  Election election_;
  msg::UplinkState state_;  // Without the election.
};

}  // namespace baton::actors
