#include "actors/node/supervisor/node.hpp"

#include <algorithm>
#include <cassert>

#include "actors/front/admission/limits.hpp"
#include "actors/node/supervisor/group_entry.hpp"
#include "actors/node/supervisor/supervisor.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

// Added to drain_timeout, so that the front can write its last error responses.
constexpr Duration time_to_flush = std::chrono::seconds(3);
// How long the last pages get to reach storage. A disk that hangs must not keep the cluster from stopping.
constexpr Duration time_to_save = std::chrono::seconds(5);

std::vector<ChildSpec> hicache_table() {
  return {{hicache_name, {hicache({}).address.path()}}};
}

std::vector<ChildSpec> front_table() {
  return {{front_name, {"front/router", "front/admission", "front/gateway"}}};
}

std::vector<ChildSpec> rank_table(const msg::GroupShape& group) {
  std::vector<ChildSpec> table;
  for (int rank = 0; rank < group.tp(); ++rank) {
    const std::string name = rank_name(group.name(), rank);
    table.push_back({name, {name, name + "/executor"}});
  }
  return table;
}

void restart_as_planned(Context& context, const msg::GroupEntry& entry, const std::string& reason) {
  auto failed = msg::about<msg::Failed>(rank_0_of(entry.group()));
  failed.set_reason(reason);
  failed.set_is_planned(true);
  context.send(supervisor_of(rank_0_of(entry.group())), std::move(failed));
}

}  // namespace

Node::Node(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups)
    : recovery_(config.recovery),
      drain_timeout_(config.server.drain_timeout),
      card_(std::move(card)),
      is_worker_(config.is_worker()),
      has_roster_(!config.nodes.empty() && !is_worker_),
      has_hicache_(config.hicache.host_size > 0 && !groups.empty()),
      allows_faults_(config.cluster.allow_faults) {
  *state_.mutable_settings()->mutable_limits() = to_message(config.admission);
  state_.set_awaits_manager(has_hicache_);
  for (const msg::GroupShape& shape : groups) *state_.add_groups()->mutable_group()->mutable_shape() = shape;
}

void Node::on(Context& context, const msg::Start&) {
  for (const std::string& path : supervisors()) context.spawn(path, make_supervisor(path));
}

std::unique_ptr<Actor> Node::make_supervisor(const std::string& path) const {
  for (const auto& entry : state_.groups()) {
    const msg::GroupShape& shape = entry.group().shape();
    if (shape.name() == path) return make_actor<Supervisor>(rank_table(shape), recovery_);
  }
  return make_actor<Supervisor>(path == front_name ? front_table() : hicache_table(), recovery_);
}

void Node::on(Context& context, const msg::Alarm&) {
  stop_all(context);
}

void Node::on(Context& context, const msg::ChildrenUp& up) {
  if (context.sender().path() == front_name) return welcome_front(context, up.members(0).process());
  if (context.sender().path() == hicache_name) return welcome_manager(context, up.members(0).process());
  Entry& entry = entry_of(context.sender().path());
  *entry.mutable_group()->mutable_members() = up.members();
  entry.set_up(true);
  entry.set_has_ranks(true);
  tell_of_manager(context, entry);
  tell_front(context, entry);
}

void Node::on(Context& context, const msg::ChildrenDown& down) {
  if (down.fatal()) return give_up(context, down.reason());
  if (context.sender().path() == front_name) return lose_front(context);
  if (context.sender().path() == hicache_name) return state_.clear_manager();
  Entry& entry = entry_of(context.sender().path());
  const bool was_up = entry.up();
  note_loss(entry, down.reason(), context.now() + Duration(down.back_in()));
  entry.set_is_needed(false);
  tell_front(context, entry);
  if (was_up) tell_ranks(context, entry);
  leave_once_unneeded(context);
}

void Node::on(Context& context, const msg::ChildrenGone&) {
  const std::string& path = context.sender().path();
  if (path == front_name || path == hicache_name || !entry_of(path).has_ranks()) return;
  entry_of(path).set_has_ranks(false);
  if (!state_.has_manager()) return;
  msg::GroupGone gone;
  *gone.mutable_leader() = rank_0_of(entry_of(path).group());
  context.send(hicache(state_.manager()), std::move(gone));
}

void Node::on(Context& context, const msg::Stopped&) {
  const std::string& path = context.sender().path();
  if (std::ranges::count(state_.stopped(), path) == 0) state_.add_stopped(path);
  if (state_.stopped_size() < std::ssize(supervisors())) return;
  msg::Exit exit;
  exit.set_error(state_.error());
  context.send(process_edge(context.process()), std::move(exit));
}

void Node::on(Context& context, const msg::Shutdown&) {
  if (state_.stage() != State::RUNNING || !(state_.has_front() || state_.joined())) return stop_all(context);
  state_.set_stage(State::DRAINING);
  context.log(Severity::info, "draining; a second signal stops at once");
  is_worker_ ? begin_to_leave(context) : context.send(gateway(state_.front()), msg::Drain());
  if (state_.stage() == State::DRAINING) context.set_alarm(context.now() + drain_timeout_ + time_to_flush);
}

void Node::on(Context& context, const msg::Drained&) {
  if (state_.stage() == State::SAVING && context.sender().process().name() == front_name) return;
  state_.stage() == State::DRAINING ? save_and_stop(context) : stop_all(context);
}

void Node::on(Context& context, const msg::Joined&) {
  state_.set_joined(true);
  tell_front_all(context);
}

// The node restarts its groups. The front has dropped them for good, and they may have missed the news of
// some peer's death.
void Node::on(Context& context, const msg::Parted&) {
  state_.set_joined(false);
  if (state_.stage() == State::DRAINING) return save_and_stop(context);
  for (Entry& entry : *state_.mutable_groups()) {
    if (!entry.up()) continue;
    note_loss(entry, "its node lost the cluster", context.now());
    restart_as_planned(context, entry, entry.reason());
  }
}

void Node::on(Context& context, const msg::Unwelcome& unwelcome) {
  give_up(context, "this node may not join: " + unwelcome.reason());
}

void Node::on(Context& context, const msg::GroupVacated& vacated) {
  Entry& entry = entry_of(std::string(group_of(vacated.leader())));
  if (!entry.up() || rank_0_of(entry.group()) != vacated.leader()) return;
  if (!is_worker_ || state_.stage() == State::RUNNING)
    return restart_as_planned(context, entry, "an operator asked for it");
  entry.set_is_needed(false);
  leave_once_unneeded(context);
}

// A KV link may never tell a sender that its peer is gone. So every executor gets the GroupDown, which ends
// its transfers to that group.
void Node::on(Context& context, const msg::GroupDown& down) const {
  for (const Entry& entry : state_.groups()) {
    if (!entry.up()) continue;
    for (const msg::Member& member : entry.group().members()) context.send(executor(member.process()), down);
  }
}

void Node::on(Context& context, const msg::GroupLeaving& leaving) const {
  if (const auto front = way_to_front(context)) context.send(*front, leaving);
}

void Node::on(Context& context, const msg::Settings& settings) {
  *state_.mutable_settings() = settings;
  context.log(Severity::info, "the console changed the settings: " + describe(settings));
  if (state_.has_front()) context.send(router(state_.front()), settings);
}

void Node::on(Context& context, const msg::CancelRequest& order) {
  if (order.front() != state_.front()) return;
  msg::Cancel cancel;
  cancel.set_request(order.request());
  *cancel.mutable_ending() = make_ending(msg::CAUSE_CANCELLED, "an operator cancelled the request");
  context.send(gateway(state_.front()), std::move(cancel));
}

void Node::on(Context& context, const msg::SignalProcess& order) const {
  if (allows_faults_) context.send(process_edge(context.process()), order);
}

Node::Entry& Node::entry_of(const std::string& group) {
  const auto found = std::ranges::find(*state_.mutable_groups(), group, name_of);
  assert(found != state_.groups().end());
  return *found;
}

void Node::welcome_front(Context& context, const msg::Process& front) {
  *state_.mutable_front() = front;
  context.send(router(front), state_.settings());
  tell_front_all(context);
  if (has_roster_) context.send(roster(front), msg::about<msg::FrontUp>(front));
}

void Node::lose_front(Context& context) {
  state_.clear_front();
  if (has_roster_) context.send(roster(context.process()), msg::FrontDown());
  if (state_.stage() == State::DRAINING) stop_all(context);
}

void Node::welcome_manager(Context& context, const msg::Process& manager) {
  *state_.mutable_manager() = manager;
  const bool is_first = state_.awaits_manager();
  state_.set_awaits_manager(false);
  msg::OpenPool open;
  for (const auto& entry : state_.groups()) {
    if (entry.has_ranks() && !is_first) *open.add_earlier_leaders() = rank_0_of(entry.group());
    tell_of_manager(context, entry);
  }
  context.send(hicache(manager), std::move(open));
  if (is_first) return tell_front_all(context);
  if (const auto front = way_to_front(context)) context.send(*front, msg::about<msg::ManagerUp>(manager));
}

void Node::tell_of_manager(Context& context, const Entry& entry) const {
  if (!entry.up() || !state_.has_manager()) return;
  context.send(leader(rank_0_of(entry.group())), msg::about<msg::ManagerUp>(state_.manager()));
}

// A node announces no group until its manager is up, so that the very first request can hit stored pages.
std::optional<Ref<GroupNews>> Node::way_to_front(const Context& context) const {
  if (state_.awaits_manager()) return std::nullopt;
  if (state_.has_front()) return Ref<GroupNews>(router(state_.front()).address);
  if (state_.joined()) return Ref<GroupNews>(roster(context.process()).address);
  return std::nullopt;
}

void Node::tell_front_all(Context& context) const {
  const auto front = way_to_front(context);
  if (front && state_.has_manager()) context.send(*front, msg::about<msg::ManagerUp>(state_.manager()));
  for (const Entry& entry : state_.groups()) tell_front(context, entry);
}

void Node::tell_front(Context& context, const Entry& entry) const {
  if (is_worker_ && state_.stage() != State::RUNNING && entry.up()) return;
  if (const auto front = way_to_front(context)) tell_of(context, *front, entry);
}

// The roster passes the news on to the other nodes. On a worker, tell_front() has already told the roster.
void Node::tell_ranks(Context& context, const Entry& lost) const {
  const msg::GroupDown down = news_of_loss(lost, context.now());
  on(context, down);
  if (has_roster_) context.send(roster(context.process()), down);
}

void Node::begin_to_leave(Context& context) {
  context.send(roster(context.process()), msg::NodeLeaving());
  for (Entry& entry : *state_.mutable_groups()) {
    if (!entry.up()) continue;
    entry.set_is_needed(true);
    auto leaving = msg::about_group<msg::GroupLeaving>(rank_0_of(entry.group()));
    leaving.set_within(drain_timeout_.count());
    context.send(roster(context.process()), std::move(leaving));
  }
  leave_once_unneeded(context);
}

void Node::leave_once_unneeded(Context& context) {
  if (!is_worker_ || state_.stage() != State::DRAINING) return;
  if (std::ranges::none_of(state_.groups(), &Entry::is_needed)) save_and_stop(context);
}

void Node::save_and_stop(Context& context) {
  if (!state_.has_manager()) return stop_all(context);
  state_.set_stage(State::SAVING);
  context.send(hicache(state_.manager()), msg::Drain());
  context.set_alarm(context.now() + time_to_save);
}

void Node::give_up(Context& context, const std::string& error) {
  if (state_.error().empty()) state_.set_error(error);
  stop_all(context);
}

void Node::stop_all(Context& context) {
  if (state_.stage() == State::STOPPING) return;
  state_.set_stage(State::STOPPING);
  for (const std::string& path : supervisors()) {
    context.send(Ref<SupervisorInbox>(context.process(), path), msg::Stop());
  }
}

std::vector<std::string> Node::supervisors() const {
  std::vector<std::string> paths;
  if (!is_worker_) paths.emplace_back(front_name);
  if (has_hicache_) paths.emplace_back(hicache_name);
  for (const auto& entry : state_.groups()) paths.push_back(name_of(entry));
  return paths;
}

msg::Summary Node::summary() const {
  msg::Summary summary;
  summary.set_state(state_.stage() == State::RUNNING ? "running" : "stopping");
  msg::NodeVitals& vitals = *summary.mutable_vitals()->mutable_node();
  *vitals.mutable_settings() = state_.settings();
  vitals.set_allows_faults(allows_faults_);
  vitals.set_name(card_.name());
  vitals.set_version(card_.version());
  const auto add_child = [&](const std::string& path) {
    summary.add_children()->mutable_address()->set_path(path);
  };
  add_child(console({}).address.path());
  if (is_worker_) add_child(uplink({}).address.path());
  for (const std::string& path : supervisors()) add_child(path);
  if (has_roster_) add_child(roster({}).address.path());
  return summary;
}

}  // namespace baton::actors
