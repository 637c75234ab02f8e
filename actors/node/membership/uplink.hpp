// The uplink is a worker node's end of its session with the roster. It sends Join until it is welcomed, and
// tells its node when a session begins and ends.
#pragma once

#include <string>
#include <vector>

#include "actors/node/membership/pulse.hpp"
#include "actors/protocol/addresses.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Uplink {
 public:
  using Inbox = UplinkInbox;

  Uplink(const config::Config& config, msg::NodeCard card, std::vector<msg::GroupShape> groups);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::Welcome& welcome);
  void on(Context& context, const msg::Unwelcome& unwelcome);
  void on(Context& context, const msg::PeerDown& down);

  msg::UplinkState snapshot() const { return state_; }
  void restore(const msg::UplinkState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  void refuse_front_node(Context& context, const msg::Welcome& welcome) const;
  void ask_to_join(Context& context);
  void end_session(Context& context, const std::string& reason);
  std::string describe_wait(const std::string& reason) const;
  bool has_joined() const { return state_.vitals().joined(); }
  Pulse pulse() const { return Pulse(Duration(state_.longest_silence())); }

  config::Node front_node_;
  msg::NodeCard card_;
  std::vector<msg::GroupShape> groups_;
  msg::UplinkState state_;
};

}  // namespace baton::actors
