// A gateway's end of its sessions with the coordinator (see msg::Enlist), and the gate that follows from
// them.
#pragma once

#include <optional>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/pulse.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class CoordinatorLink {
 public:
  // `first_gate` has what the config alone says of the groups and the limits.
  CoordinatorLink(const msg::Gate& first_gate, Duration longest_silence, Duration max_pause);

  // The session, if there is one, ends. The next begins at the next keep_up(). `coordinator` may be null.
  void follow(const msg::Process* coordinator, Time now);
  // The same, for a session that has broken.
  void lose(Time now);
  // Sends what is due. True if a session has begun.
  bool keep_up(Context& context);
  std::optional<Time> next_alarm(const Context& context) const;

  bool is_enlisted() const { return state_.is_enlisted(); }
  // Whether the coordinator has answered in this session.
  bool is_heard() const { return state_.has_gate(); }
  bool is_session(const msg::Process& process) const {
    return is_enlisted() && process == state_.coordinator();
  }
  std::uint64_t session() const { return state_.session(); }
  const msg::Process& coordinator() const { return state_.coordinator(); }
  Time lost_at() const { return Time(state_.lost_at()); }
  // How long a request that has not started may wait.
  Duration longest_wait() const;

  // Does nothing without a session.
  template <AcceptedBy<RouterInbox> M>
  void send(Context& context, M message) const {
    if (is_enlisted()) context.send(router(state_.coordinator()), std::move(message));
  }

  void note(const msg::Gate& gate, Time now);
  // Nothing at first, while the coordinator's own gate is likely to come soon. Until then, requests wait to
  // be validated, since the limits on their length are unknown.
  std::optional<msg::Gate> gate(Time now) const;

  const msg::CoordinatorLinkState& snapshot() const { return state_; }
  void restore(const msg::CoordinatorLinkState& state) { state_ = state; }

 private:
  bool is_remote(const Context& context) const {
    return state_.coordinator().node() != context.process().node();
  }

  Pulse pulse_;
  Duration max_pause_;
  msg::CoordinatorLinkState state_;
};

// For a request that cannot wait for a coordinator any longer.
msg::Ending no_coordinator();

}  // namespace baton::actors
