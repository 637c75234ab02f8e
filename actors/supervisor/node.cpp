#include "actors/supervisor/node.hpp"

#include <algorithm>
#include <cassert>

#include "actors/admission/limits.hpp"
#include "actors/ending.hpp"
#include "actors/supervisor/supervisor.hpp"

namespace baton::actors {
namespace {

// After the drain's own limit, for the front to write its last errors out.
constexpr Duration time_to_flush = std::chrono::seconds(3);
// For the last pages to reach storage. A disk that hangs must not keep the cluster from stopping.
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

msg::GroupDown news_of_loss(const msg::NodeState::Entry& entry, Time now) {
  msg::GroupDown down;
  *down.mutable_group() = entry.group();
  down.set_reason(entry.reason());
  down.set_back_in(entry.back_at() - now.count());
  return down;
}

}  // namespace

Node::Node(const std::vector<msg::GroupShape>& groups, const config::Config& config)
    : recovery_(config.recovery),
      drain_timeout_(config.server.drain_timeout),
      has_hicache_(config.hicache.host_size > 0),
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
  if (context.sender().path() == front_name) {
    *state_.mutable_front() = up.members(0).process();
    context.send(router(state_.front()), state_.settings());
    return tell_front_all(context);
  }
  if (context.sender().path() == hicache_name) return welcome_manager(context, up.members(0).process());
  State::Entry& entry = entry_of(context.sender().path());
  *entry.mutable_group()->mutable_members() = up.members();
  entry.set_up(true);
  entry.set_has_ranks(true);
  tell_of_manager(context, entry);
  tell_front(context, entry);
}

void Node::on(Context& context, const msg::ChildrenDown& down) {
  if (down.fatal()) {
    if (state_.error().empty()) state_.set_error(down.reason());
    return stop_all(context);
  }
  if (context.sender().path() == front_name) {
    state_.clear_front();
    if (state_.stage() == State::DRAINING) stop_all(context);
    return;
  }
  if (context.sender().path() == hicache_name) return state_.clear_manager();
  State::Entry& entry = entry_of(context.sender().path());
  const bool was_up = entry.up();
  entry.set_up(false);
  entry.set_reason(down.reason());
  entry.set_back_at(context.now().count() + down.back_in());
  tell_front(context, entry);
  if (was_up) tell_ranks(context, entry);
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
  if (state_.stage() != State::RUNNING || !state_.has_front()) return stop_all(context);
  state_.set_stage(State::DRAINING);
  context.log(Severity::info, "draining; a second signal stops at once");
  context.send(gateway(state_.front()), msg::Drain());
  context.set_alarm(context.now() + drain_timeout_ + time_to_flush);
}

void Node::on(Context& context, const msg::Drained&) {
  if (state_.stage() == State::SAVING && context.sender().process().name() == front_name) return;
  if (state_.stage() != State::DRAINING || !state_.has_manager()) return stop_all(context);
  state_.set_stage(State::SAVING);
  context.send(hicache(state_.manager()), msg::Drain());
  context.set_alarm(context.now() + time_to_save);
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

Node::State::Entry& Node::entry_of(const std::string& group) {
  auto& groups = *state_.mutable_groups();
  const auto found =
      std::ranges::find_if(groups, [&](const auto& entry) { return entry.group().shape().name() == group; });
  assert(found != groups.end());
  return *found;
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
  if (state_.has_front()) context.send(router(state_.front()), msg::about<msg::ManagerUp>(manager));
}

void Node::tell_of_manager(Context& context, const State::Entry& entry) const {
  if (!entry.up() || !state_.has_manager()) return;
  context.send(leader(rank_0_of(entry.group())), msg::about<msg::ManagerUp>(state_.manager()));
}

void Node::tell_front_all(Context& context) const {
  if (state_.has_front() && state_.has_manager()) {
    context.send(router(state_.front()), msg::about<msg::ManagerUp>(state_.manager()));
  }
  for (const auto& entry : state_.groups()) tell_front(context, entry);
}

// The cluster does not start to serve without its manager, so stored pages can be hit from the first request.
void Node::tell_front(Context& context, const State::Entry& entry) const {
  if (!state_.has_front() || state_.awaits_manager()) return;
  if (entry.up()) {
    msg::GroupUp up;
    *up.mutable_group() = entry.group();
    context.send(router(state_.front()), std::move(up));
  } else if (entry.has_back_at()) {
    context.send(router(state_.front()), news_of_loss(entry, context.now()));
  }
}

// UCX may never tell a sender that its peer is gone, so every wait for one ends on this word too.
void Node::tell_ranks(Context& context, const State::Entry& lost) const {
  for (const auto& entry : state_.groups()) {
    if (!entry.up()) continue;
    for (const msg::Member& member : entry.group().members()) {
      context.send(executor(member.process()), news_of_loss(lost, context.now()));
    }
  }
}

void Node::stop_all(Context& context) {
  if (state_.stage() == State::STOPPING) return;
  state_.set_stage(State::STOPPING);
  for (const std::string& path : supervisors()) {
    context.send(Ref<SupervisorInbox>(context.process(), path), msg::Stop());
  }
}

std::vector<std::string> Node::supervisors() const {
  std::vector<std::string> paths = {front_name};
  if (has_hicache_) paths.emplace_back(hicache_name);
  for (const auto& entry : state_.groups()) paths.push_back(entry.group().shape().name());
  return paths;
}

msg::Summary Node::summary() const {
  msg::Summary summary;
  summary.set_state(state_.stage() == State::RUNNING ? "running" : "stopping");
  *summary.mutable_vitals()->mutable_node()->mutable_settings() = state_.settings();
  summary.mutable_vitals()->mutable_node()->set_allows_faults(allows_faults_);
  summary.add_children()->mutable_address()->set_path("console");
  for (const std::string& path : supervisors()) summary.add_children()->mutable_address()->set_path(path);
  return summary;
}

}  // namespace baton::actors
