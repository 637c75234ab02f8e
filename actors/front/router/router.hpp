// The router opens a room for each request, and is the front's end of the link to each group. It splits a
// group's report: the load goes to the admission queue, and each piece of news goes to its room. The router
// also passes lookups and flushes on to each node's HiCache manager.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "actors/front/router/flushes.hpp"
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

  void on(Context& context, const msg::Submit& submit);
  void on(Context& context, const msg::Cancel& cancel);
  void on(Context& context, const msg::Pause& pause);
  void on(Context& context, const msg::Ended& ended);
  void on(Context& context, const msg::GroupUp& up);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GroupLeaving& leaving);
  void on(Context& context, const msg::PeerDown& down);
  void on(Context& context, const msg::GroupReport& report);
  void on(Context& context, const msg::ManagerUp& up);
  void on(Context& context, const msg::ManagerDown& down);
  void on(Context& context, const msg::Lookup& lookup);
  void on(Context& context, const msg::FlushCache& flush) { flushes_.begin(context, flush); }
  void on(Context& context, const msg::CacheFlushed& flushed) { flushes_.on(context, flushed); }
  void on(Context& context, const msg::Alarm&) { flushes_.advance(context); }
  void on(Context& context, const msg::Settings& settings);

  msg::RouterState snapshot() const;
  void restore(const msg::RouterState& state);
  msg::Summary summary() const;

 private:
  const msg::Group* group_led_by(const msg::Process& process) const;
  bool is_manager(const msg::Process& process) const;
  std::vector<msg::Process> managers_to_ask() const;
  void pass_on(Context& context, const msg::RoomNews& news) const;

  msg::Limits limits_;
  config::Recovery recovery_;
  config::HiCache hicache_;
  int credit_window_;
  std::map<std::string, msg::Process> managers_;  // By node.
  std::set<msg::RequestId> rooms_;
  std::map<std::string, msg::Group> groups_;  // The groups that are up.
  Flushes flushes_;
};

}  // namespace baton::actors
