// The router's record of the gateways that have a session with it, and of each one's rooms.
//
// A session ends when its link is lost, when the gateway begins another, or when a gateway on another host
// has fallen silent. Its rooms end with it. A gateway that still lives then submits its requests again.
#pragma once

#include <map>
#include <optional>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/pulse.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Gateways {
 public:
  explicit Gateways(Duration longest_silence) : pulse_(longest_silence) {}

  void on(Context& context, const msg::Enlist& enlist);
  void on(Context& context, const msg::Gate& gate);
  void on(Context& context, const msg::AbortRequests& abort) const;
  void on(Context& context, const msg::FetchResponse& fetch) const;
  void on(Context& context, const msg::StoredResponse& stored) const;
  void dismiss(Context& context, const msg::Process& process);
  void tick_if_due(Context& context);
  std::optional<Time> next_alarm() const { return tick_at_; }

  bool is_enlisted(const msg::Process& process) const { return gateways_.contains(key_of(process)); }
  std::size_t size() const { return gateways_.size(); }

  // `request` is that gateway's own number.
  void add_room(const msg::Process& process, std::uint64_t request, msg::RequestId room);
  void remove_room(msg::RequestId room);
  std::optional<msg::RequestId> room_of(const msg::Process& process, std::uint64_t request) const;
  std::vector<msg::RequestId> rooms_of(const msg::Process& process) const;

  msg::GatewaysState snapshot() const;
  void restore(const msg::GatewaysState& state);

 private:
  using Key = std::pair<std::uint64_t, std::uint32_t>;  // A gateway's boot and counter.

  struct Session {
    msg::Process process;
    std::uint64_t number = 0;
    int silent_ticks = 0;
    std::map<std::uint64_t, msg::RequestId> rooms;  // By request.
  };

  static Key key_of(const msg::Process& process) { return {process.boot(), process.counter()}; }
  void end_rooms(Context& context, Session& session);

  Pulse pulse_;
  std::map<Key, Session> gateways_;
  std::map<msg::RequestId, std::pair<Key, std::uint64_t>> owners_;  // Each room's gateway and request.
  std::optional<msg::Gate> gate_;
  std::optional<Time> tick_at_;  // Set while there is a gateway on another host.
};

}  // namespace baton::actors
