// The router opens a room for each request, and is the coordinator's end of the link to each gateway and each
// group. It splits a group's report: the load goes to the admission queue, and each piece of news goes to its
// room. The router also passes lookups and flushes on to each node's HiCache manager.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "actors/front/router/flushes.hpp"
#include "actors/front/router/gateways.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Router {
 public:
  using Inbox = RouterInbox;

  Router(const config::Admission& admission, const config::Recovery& recovery, const config::HiCache& hicache,
         const std::vector<std::string>& workers_with_storage, int credit_window);

  // From the gateways.
  void on(Context& context, const msg::Enlist& enlist);
  void on(Context& context, const msg::Submit& submit);
  void on(Context& context, const msg::Cancel& cancel) { to_room(context, cancel); }
  void on(Context& context, const msg::Pause& pause) { to_room(context, pause); }
  void on(Context& context, const msg::Recalled& recalled) { to_room(context, recalled); }
  void on(Context& context, const msg::TurnedAway& turned_away);
  void on(Context& context, const msg::Credit& credit);
  void on(Context& context, const msg::FetchKept& fetch);
  void on(Context& context, const msg::AbortRequests& abort) { gateways_.on(context, abort); }
  void on(Context& context, const msg::FetchResponse& fetch) { gateways_.on(context, fetch); }
  void on(Context& context, const msg::StoredResponse& stored) { gateways_.on(context, stored); }

  // For the gateways.
  void on(Context& context, const msg::Gate& gate) { gateways_.on(context, gate); }
  void on(Context& context, const msg::Tokens& tokens);
  void on(Context& context, const msg::KeptTokens& kept);

  void on(Context& context, const msg::Ended& ended);
  void on(Context& context, const msg::Blame& blame);
  void on(Context& context, const msg::GroupUp& up);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GroupLeaving& leaving);
  void on(Context& context, const msg::PeerDown& down);
  void on(Context& context, const msg::GroupReport& report);
  void on(Context& context, const msg::ManagerUp& up);
  void on(Context& context, const msg::ManagerDown& down);
  void on(Context& context, const msg::Lookup& lookup);
  void on(Context& context, const msg::FlushCache& flush);
  void on(Context& context, const msg::CacheFlushed& flushed) { flushes_.on(context, flushed); }
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::Settings& settings);

  msg::RouterState snapshot() const;
  void restore(const msg::RouterState& state);
  msg::Summary summary() const;

 private:
  template <class Order>
  void to_room(Context& context, const Order& order) const {
    if (const auto number = gateways_.room_of(context.sender().process(), order.request()))
      context.send(room(context.process(), *number), order);
  }

  void set_alarm(Context& context) const;
  const msg::Group* group_led_by(const msg::Process& process) const;
  bool is_manager(const msg::Process& process) const;
  std::vector<msg::Process> managers_to_ask(const msg::Process& self) const;
  void pass_on(Context& context, const msg::RoomNews& news) const;

  msg::Limits limits_;
  config::Recovery recovery_;
  config::HiCache hicache_;
  int credit_window_;
  std::map<std::string, msg::Process> managers_;  // By node.
  std::set<msg::RequestId> rooms_;
  std::map<std::string, msg::Group> groups_;  // The groups that are up.
  std::map<std::string, msg::Process, std::less<>>
      given_up_;  // The last leader of each group that has gone down.
  std::uint64_t rooms_opened_ = 0;
  Flushes flushes_;
  Gateways gateways_;
};

}  // namespace baton::actors
