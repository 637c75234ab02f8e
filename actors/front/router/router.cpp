#include "actors/front/router/router.hpp"

#include <fmt/core.h>

#include "actors/front/admission/limits.hpp"
#include "actors/front/room/room.hpp"
#include "actors/runtime/actor.hpp"

namespace baton::actors {

Router::Router(const config::Admission& admission, const config::Recovery& recovery,
               const config::HiCache& hicache, const std::vector<std::string>& workers_with_storage,
               int credit_window)
    : limits_(to_message(admission)),
      recovery_(recovery),
      hicache_(hicache),
      credit_window_(credit_window),
      flushes_(groups_, managers_, !hicache.storage_dir.empty(), workers_with_storage),
      gateways_(recovery.watchdog) {}

void Router::on(Context& context, const msg::Enlist& enlist) {
  gateways_.on(context, enlist);
  set_alarm(context);
}

void Router::on(Context& context, const msg::Submit& submit) {
  const msg::Process& sender = context.sender().process();
  if (!gateways_.is_enlisted(sender)) return;
  const msg::RequestId number{++rooms_opened_};
  const auto opened = room(context.process(), number);
  rooms_.insert(number);
  gateways_.add_room(sender, submit.request(), number);
  context.spawn(opened.address.path(), make_actor<Room>(recovery_, hicache_));
  msg::Submit whole = submit;
  *whole.mutable_limits() = limits_;
  *whole.mutable_gateway() = sender;
  whole.set_room(rooms_opened_);
  context.send(opened, std::move(whole));
}

void Router::on(Context& context, const msg::TurnedAway& turned_away) {
  context.send(admission(context.process()), turned_away);
}

void Router::on(Context& context, const msg::Tokens& tokens) {
  if (!gateways_.is_enlisted(tokens.gateway())) return;
  msg::Tokens relayed = tokens;
  *relayed.mutable_leader() = context.sender().process();
  context.send(gateway(tokens.gateway()), std::move(relayed));
}

void Router::on(Context& context, const msg::Credit& credit) {
  if (group_led_by(credit.leader()) != nullptr) context.send(leader(credit.leader()), credit);
}

void Router::on(Context& context, const msg::FetchKept& fetch) {
  const auto keeper =
      std::ranges::find(groups_, fetch.group(), [](const auto& entry) { return tag_of_group(entry.first); });
  if (keeper != groups_.end()) return context.send(leader(rank_0_of(keeper->second)), fetch);
  msg::KeptTokens none;
  none.set_number(fetch.number());
  context.send(gateway(fetch.gateway()), std::move(none));
}

void Router::on(Context& context, const msg::KeptTokens& kept) {
  if (gateways_.is_enlisted(kept.gateway())) context.send(gateway(kept.gateway()), kept);
}

void Router::on(Context&, const msg::Ended& ended) {
  rooms_.erase(msg::RequestId{ended.request()});
  gateways_.remove_room(msg::RequestId{ended.request()});
}

void Router::on(Context& context, const msg::Blame& blame) {
  context.send(admission(context.process()), blame);
}

void Router::on(Context& context, const msg::FlushCache& flush) {
  flushes_.begin(context, flush);
  set_alarm(context);
}

void Router::on(Context& context, const msg::Alarm&) {
  flushes_.advance(context);
  gateways_.tick_if_due(context);
  set_alarm(context);
}

void Router::set_alarm(Context& context) const {
  context.set_alarm(earlier_of(flushes_.next_alarm(), gateways_.next_alarm()));
}

// A group that was given up cannot come back as it is: its link may have had a gap, and other groups count
// its ranks as dead.
void Router::on(Context& context, const msg::GroupUp& up) {
  const auto given_up = given_up_.find(up.group().shape().name());
  if (given_up != given_up_.end() && given_up->second == rank_0_of(up.group()))
    return report_failure(context, rank_0_of(up.group()), "its node lost the cluster", /*is_planned=*/true);
  groups_[up.group().shape().name()] = up.group();
  context.send(admission(context.process()), up);
  context.watch(rank_0_of(up.group()));
  msg::Attach attach;
  *attach.mutable_group() = up.group();
  attach.set_credit_window(credit_window_);
  context.send(leader(rank_0_of(up.group())), std::move(attach));
  flushes_.catch_up_leader(context, rank_0_of(up.group()));
  flushes_.advance(context);
}

void Router::on(Context& context, const msg::GroupDown& down) {
  if (const auto lost = groups_.extract(down.group().shape().name())) {
    given_up_[lost.key()] = rank_0_of(lost.mapped());
    for (const auto& [name, group] : groups_) {
      const bool may_send_to_it =
          group.shape().role() == msg::ROLE_PREFILL && lost.mapped().shape().role() == msg::ROLE_DECODE;
      if (may_send_to_it) context.send(leader(rank_0_of(group)), down);
    }
  }
  context.send(admission(context.process()), down);
  flushes_.advance(context);
}

void Router::on(Context& context, const msg::GroupLeaving& leaving) {
  context.send(admission(context.process()), leaving);
}

// A leader whose link is lost may be alive, but it has dropped our sequences. Restarting its group gives both
// ends a clean slate.
void Router::on(Context& context, const msg::PeerDown& down) {
  if (down.process().name() == front_name) return gateways_.dismiss(context, down.process());
  if (is_manager(down.process())) {
    on(context, msg::about<msg::ManagerDown>(down.process()));
    return report_failure(context, down.process(), link_lost(down.process()));
  }
  const msg::Group* group = group_led_by(down.process());
  if (group == nullptr) return;
  msg::GroupDown lost;
  *lost.mutable_group() = *group;
  lost.set_reason(link_lost(down.process()));
  lost.set_back_in(0);
  report_failure(context, down.process(), lost.reason());
  on(context, lost);
}

// The load goes first, so that a room which re-enters the queue is not admitted against the group's old load.
void Router::on(Context& context, const msg::GroupReport& report) {
  if (group_led_by(context.sender().process()) == nullptr) return;
  context.send(admission(context.process()), report.load());
  for (const msg::RoomNews& news : report.news()) pass_on(context, news);
}

void Router::on(Context& context, const msg::ManagerUp& up) {
  managers_[up.process().node()] = up.process();
  context.watch(up.process());
  flushes_.catch_up_manager(context, up.process());
  set_alarm(context);
}

void Router::on(Context& context, const msg::ManagerDown& down) {
  if (!is_manager(down.process())) return;
  managers_.erase(down.process().node());
  flushes_.note_lost_manager(down.process());
  for (const msg::RequestId request : rooms_) context.send(room(context.process(), request), down);
  flushes_.advance(context);
}

void Router::on(Context& context, const msg::Lookup& lookup) {
  const auto asker = room(context.process(), msg::request_of(lookup.attempt()));
  const std::vector<msg::Process> managers = managers_to_ask(context.process());
  if (managers.empty()) return context.send(asker, msg::about<msg::Found>(lookup.attempt()));
  if (managers.size() > 1) {
    auto asked = msg::about<msg::Asked>(lookup.attempt());
    asked.set_managers(static_cast<int>(managers.size()));
    context.send(asker, std::move(asked));
  }
  for (const msg::Process& manager : managers) context.send(hicache(manager), lookup);
}

void Router::on(Context& context, const msg::Settings& settings) {
  limits_ = settings.limits();
  context.send(admission(context.process()), settings);
}

void Router::pass_on(Context& context, const msg::RoomNews& news) const {
  const auto to_its_room = [&](const auto& message) {
    context.send(room(context.process(), msg::request_of(message.attempt())), message);
  };
  if (news.has_token()) to_its_room(news.token());
  if (news.has_pages_reserved()) to_its_room(news.pages_reserved());
  if (news.has_no_room()) to_its_room(news.no_room());
  if (news.has_prefill_started()) to_its_room(news.prefill_started());
  if (news.has_kv_arrived()) to_its_room(news.kv_arrived());
  if (news.has_handoff_failed()) to_its_room(news.handoff_failed());
  if (news.has_preempted()) to_its_room(news.preempted());
  if (news.has_overflowed()) to_its_room(news.overflowed());
  if (!news.has_gateway_lost()) return;
  for (const msg::RequestId number : gateways_.rooms_of(news.gateway_lost().gateway()))
    context.send(room(context.process(), number), news.gateway_lost());
}

const msg::Group* Router::group_led_by(const msg::Process& process) const {
  const auto found = groups_.find(std::string(group_of(process)));
  return found != groups_.end() && rank_0_of(found->second) == process ? &found->second : nullptr;
}

bool Router::is_manager(const msg::Process& process) const {
  const auto found = managers_.find(process.node());
  return found != managers_.end() && found->second == process;
}

// A page in a node's host tier saves work only for a prefill on that node, so workers that only decode are
// not asked.
std::vector<msg::Process> Router::managers_to_ask(const msg::Process& self) const {
  std::set<std::string_view> nodes{self.node()};
  for (const auto& [name, group] : groups_) {
    if (group.shape().role() != msg::ROLE_DECODE) nodes.insert(rank_0_of(group).node());
  }
  std::vector<msg::Process> managers;
  for (const auto& [node, manager] : managers_) {
    if (nodes.contains(node)) managers.push_back(manager);
  }
  return managers;
}

msg::RouterState Router::snapshot() const {
  msg::RouterState state;
  for (const msg::RequestId request : rooms_) state.add_rooms(static_cast<std::uint64_t>(request));
  for (const auto& [name, group] : groups_) *state.add_groups() = group;
  for (const auto& [node, manager] : managers_) *state.add_managers() = manager;
  *state.mutable_limits() = limits_;
  *state.mutable_flushes() = flushes_.snapshot();
  *state.mutable_gateways() = gateways_.snapshot();
  state.set_rooms_opened(rooms_opened_);
  for (const auto& [name, rank_0] : given_up_) *state.add_given_up() = rank_0;
  return state;
}

void Router::restore(const msg::RouterState& state) {
  for (const std::uint64_t request : state.rooms()) rooms_.insert(msg::RequestId{request});
  for (const msg::Group& group : state.groups()) groups_[group.shape().name()] = group;
  for (const msg::Process& manager : state.managers()) managers_[manager.node()] = manager;
  limits_ = state.limits();
  flushes_.restore(state.flushes());
  gateways_.restore(state.gateways());
  rooms_opened_ = state.rooms_opened();
  for (const msg::Process& rank_0 : state.given_up()) given_up_.emplace(group_of(rank_0), rank_0);
}

msg::Summary Router::summary() const {
  msg::Summary summary;
  summary.set_state("running");
  summary.set_detail(fmt::format("{} rooms, {} groups up", rooms_.size(), groups_.size()));
  for (const msg::RequestId request : rooms_) {
    summary.add_requests(static_cast<std::uint64_t>(request));
    msg::Child& child = *summary.add_children();
    child.mutable_address()->set_path(room({}, request).address.path());
    child.set_state("running");
  }
  return summary;
}

}  // namespace baton::actors
