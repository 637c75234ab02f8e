#include "actors/node/supervisor/node.hpp"

#include <fmt/format.h>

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
// An election takes a moment, unless etcd is down or no other node stands.
constexpr Duration wait_for_successor = std::chrono::seconds(2);

std::vector<ChildSpec> hicache_table() {
  return {{hicache_name, {hicache({}).address.path()}}};
}

std::vector<ChildSpec> front_table() {
  return {{front_name, {"front/gateway"}}};
}

std::vector<ChildSpec> coordinator_table() {
  return {{coordinator_name, {"front/router", "front/admission"}}};
}

}  // namespace

Node::Node(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups)
    : recovery_(config.recovery),
      drain_timeout_(config.server.drain_timeout),
      card_(std::move(card)),
      has_gateway_(config.runs_gateway(config.node)),
      may_coordinate_(config.may_coordinate(config.node)),
      has_election_(config.has_election()),
      has_uplink_(config.has_uplink()),
      has_roster_(!config.nodes.empty() && may_coordinate_),
      has_hicache_(config.hicache.host_size > 0 && !groups.empty()),
      allows_faults_(config.cluster.allow_faults) {
  state_.set_coordinates(!has_uplink_);
  state_.set_awaits_manager(has_hicache_);
  *state_.mutable_configured_limits() = to_message(config.admission);
  for (const config::Tenant& tenant : config.tenants) *state_.add_tenants() = to_message(tenant);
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
  if (path == coordinator_name) return make_actor<Supervisor>(coordinator_table(), recovery_, has_election_);
  if (path == front_name) return make_actor<Supervisor>(front_table(), recovery_);
  if (path == hicache_name) return make_actor<Supervisor>(hicache_table(), recovery_);
  // A group that a reload adds gets its ranks with Assign.
  return make_actor<Supervisor>(std::vector<ChildSpec>(), recovery_, /*starts_on_standby=*/true);
}

void Node::on(Context& context, const msg::Alarm&) {
  if (state_.stage() == State::RUNNING) return regroup(context);
  if (state_.stage() == State::DRAINING) return leave_after_gateway(context);
  state_.stage() == State::HANDING_OVER ? save_and_stop(context) : stop_all(context);
}

void Node::on(Context& context, const msg::ChildrenUp& up) {
  const std::string& path = context.sender().path();
  const msg::Process& first = up.members(0).process();
  if (path == coordinator_name) return welcome_coordinator(context, first);
  if (path == hicache_name) return welcome_manager(context, first);
  if (path == front_name) {
    *state_.mutable_front() = first;
    return tell_of_coordinator(context);
  }
  Entry& entry = entry_of(path);
  *entry.mutable_group()->mutable_members() = up.members();
  entry.mutable_group()->set_session(state_.session());
  entry.mutable_group()->set_is_batch_variant(up.is_batch_variant());
  entry.set_up(true);
  entry.set_has_ranks(true);
  tell_of_manager(context, entry);
  tell(context, entry);
  if (is_changing(path, msg::GroupChange::STARTING)) finish_change(context);
}

void Node::on(Context& context, const msg::ChildrenDown& down) {
  const std::string& path = context.sender().path();
  if (down.fatal() && !is_changing(path, msg::GroupChange::STARTING)) return give_up(context, down.reason());
  if (down.fatal()) undo_change(context, down.reason());
  if (path == coordinator_name) return lose_coordinator(context, down.backs_off());
  if (path == hicache_name) return state_.clear_manager();
  if (path == front_name) {
    state_.clear_front();
    if (state_.stage() == State::DRAINING) leave_after_gateway(context);
    return;
  }
  Entry& entry = entry_of(path);
  note_loss(entry, down.reason(), context.now() + Duration(down.back_in()));
  entry.set_is_needed(false);
  if (is_changing(path, msg::GroupChange::RETIRING)) {
    entry.set_is_replaced(state_.change().has_to());
    entry.set_is_removed(!state_.change().has_to());
    entry.set_has_heir(state_.change().has_heir());
  }
  tell(context, entry);
  leave_once_unneeded(context);
}

void Node::on(Context& context, const msg::ChildrenGone&) {
  const std::string& path = context.sender().path();
  if (path == front_name || path == coordinator_name || path == hicache_name || !entry_of(path).has_ranks())
    return;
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
  if (state_.stage() != State::RUNNING ||
      !(state_.has_front() || state_.joined() || state_.has_coordinator()))
    return stop_all(context);
  state_.set_stage(State::DRAINING);
  state_.set_drain_ends_at((context.now() + drain_timeout_).count());
  context.log(Severity::info, "draining; a second signal stops at once");
  tell_flaw(context, msg::Fitness::LEAVING, true);
  if (!state_.has_front()) return leave_after_gateway(context);
  context.send(gateway(state_.front()), msg::Drain());
  context.set_alarm(context.now() + drain_timeout_ + time_to_flush);
}

void Node::on(Context& context, const msg::Drained&) {
  if (context.sender().process().name() != front_name) return stop_all(context);
  if (state_.stage() == State::DRAINING) leave_after_gateway(context);
}

void Node::on(Context& context, const msg::WeightsDamaged& damaged) {
  state_.set_weights_damage(damaged.reason());
  context.log(Severity::error, damaged.reason());
  blame_for_weights(context);
}

void Node::on(Context& context, const msg::Joined& joined) {
  state_.set_joined(true);
  *state_.mutable_joined_node() = joined.node();
  begin_session(context);
  if (state_.stage() == State::HANDING_OVER) begin_to_leave(context);
}

void Node::on(Context& context, const msg::Parted&) {
  state_.set_joined(false);
  if (!state_.coordinates()) use_coordinator(context, nullptr);
  if (state_.stage() == State::LEAVING) save_and_stop(context);
}

void Node::on(Context& context, const msg::Follow& follow) {
  use_coordinator(context, follow.has_coordinator() ? &follow.coordinator() : nullptr);
}

// Each epoch has a new coordinator, which knows nothing of what others have done since the last.
void Node::on(Context& context, const msg::Coordinate& order) {
  const auto set_standby = [&](bool is_on) {
    msg::Standby standby;
    standby.set_is_on(is_on);
    context.send(Ref<SupervisorInbox>(context.process(), coordinator_name), std::move(standby));
  };
  set_standby(true);
  use_coordinator(context, nullptr);
  state_.set_coordinates(order.has_epoch());
  if (order.has_epoch()) set_standby(false);
}

void Node::on(Context& context, const msg::Unwelcome& unwelcome) {
  give_up(context, "this node may not join: " + unwelcome.reason());
}

void Node::on(Context& context, const msg::GroupVacated& vacated) {
  if (passes_on(context, vacated.leader(), vacated)) return;
  Entry& entry = entry_of(std::string(group_of(vacated.leader())));
  if (!entry.up() || rank_0_of(entry.group()) != vacated.leader()) return;
  if (state_.stage() == State::RUNNING && is_changing(name_of(entry), msg::GroupChange::LEAVING))
    return retire(context);
  if (state_.stage() != State::LEAVING)
    return report_failure(context, vacated.leader(), "an operator asked for it", /*is_planned=*/true);
  entry.set_is_needed(false);
  leave_once_unneeded(context);
}

void Node::on(Context& context, const msg::Failed& failed) const {
  if (!passes_on(context, failed.process(), failed)) context.send(supervisor_of(failed.process()), failed);
}

void Node::on(Context& context, const msg::GroupLeaving& leaving) const {
  if (const auto way = way_to_coordinator()) context.send(*way, leaving);
}

void Node::on(Context& context, const msg::Blame& blame) {
  msg::Settings settings = under_config(state_.settings(), state_.configured_limits());
  if (!add_blame(settings, blame)) return;
  settings.set_version(settings.version() + 1);
  *state_.mutable_settings() = std::move(settings);
  context.log(Severity::error,
              fmt::format("{} computes wrongly, and {}: {}", blame.group(),
                          blame.drains() ? "is drained" : "stays as the last of its role", blame.reason()));
  share_settings(context);
}

// Of two copies with the same version, that of the node which coordinates holds.
void Node::on(Context& context, const msg::Settings& settings) {
  const std::uint64_t known = state_.settings().version();
  const bool is_order = settings.version() == 0;
  if (!is_order && settings.version() < known + (state_.coordinates() ? 1 : 0)) return;
  *state_.mutable_settings() = settings;
  if (is_order) {
    state_.mutable_settings()->set_version(known + 1);
    *state_.mutable_settings()->mutable_configured() = state_.configured_limits();
    context.log(Severity::info, "the console changed the settings: " + describe(settings));
  }
  share_settings(context);
}

void Node::on(Context& context, const msg::CancelRequest& order) const {
  if (passes_on(context, order.front(), order) || order.front() != state_.front()) return;
  msg::Cancel cancel;
  cancel.set_request(order.request());
  *cancel.mutable_ending() = make_ending(msg::CAUSE_CANCELLED, "an operator cancelled the request");
  context.send(gateway(state_.front()), std::move(cancel));
}

void Node::on(Context& context, const msg::SignalProcess& order) const {
  if (!passes_on(context, order.process(), order) && allows_faults_)
    context.send(process_edge(context.process()), order);
}

Node::Entry& Node::entry_of(const std::string& group) {
  const auto found = std::ranges::find(*state_.mutable_groups(), group, name_of);
  assert(found != state_.groups().end());
  return *found;
}

void Node::welcome_coordinator(Context& context, const msg::Process& coordinator) {
  if (!state_.coordinates()) return;
  use_coordinator(context, &coordinator);
  tell_flaw(context, msg::Fitness::FAILING, false);
  context.send(router(coordinator), under_config(state_.settings(), state_.configured_limits()));
  begin_session(context);
  if (has_roster_) context.send(roster(coordinator), msg::about<msg::FrontUp>(coordinator));
}

void Node::lose_coordinator(Context& context, bool keeps_failing) {
  if (!state_.coordinates()) return;
  use_coordinator(context, nullptr);
  if (keeps_failing) tell_flaw(context, msg::Fitness::FAILING, true);
  if (has_roster_) context.send(roster(context.process()), msg::FrontDown());
}

void Node::use_coordinator(Context& context, const msg::Process* coordinator) {
  if (coordinator == nullptr && !state_.has_coordinator()) return;
  state_.clear_coordinator();
  if (coordinator != nullptr) *state_.mutable_coordinator() = *coordinator;
  tell_of_coordinator(context);
}

void Node::tell_of_coordinator(Context& context) const {
  msg::Follow follow;
  if (state_.has_coordinator()) *follow.mutable_coordinator() = state_.coordinator();
  if (state_.has_front()) context.send(gateway(state_.front()), follow);
}

void Node::share_settings(Context& context) const {
  if (state_.coordinates() && state_.has_coordinator())
    context.send(router(state_.coordinator()), under_config(state_.settings(), state_.configured_limits()));
  if (has_roster_) context.send(roster(context.process()), state_.settings());
  if (has_uplink_) context.send(uplink(context.process()), state_.settings());
}

void Node::tell_flaw(Context& context, msg::Fitness::Flaw flaw, bool has_flaw) const {
  if (!has_election_) return;
  msg::Fitness fitness;
  fitness.set_flaw(flaw);
  fitness.set_has_flaw(has_flaw);
  context.send(uplink(context.process()), std::move(fitness));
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
  if (is_first) return tell_all(context);
  if (const auto way = way_to_coordinator()) context.send(*way, msg::about<msg::ManagerUp>(manager));
}

void Node::tell_of_manager(Context& context, const Entry& entry) const {
  if (!entry.up() || !state_.has_manager()) return;
  context.send(leader(rank_0_of(entry.group())), msg::about<msg::ManagerUp>(state_.manager()));
}

// A node announces no group until its manager is up, so that the very first request can hit stored pages.
std::optional<Ref<GroupNews>> Node::way_to_coordinator() const {
  if (state_.awaits_manager()) return std::nullopt;
  if (state_.joined()) return Ref<GroupNews>(roster(state_.joined_node()).address);
  if (state_.has_coordinator()) return Ref<GroupNews>(router(state_.coordinator()).address);
  return std::nullopt;
}

// The session's number is the fence: a leader obeys no Attach from an earlier session.
void Node::begin_session(Context& context) {
  state_.set_session(state_.session() + 1);
  for (Entry& entry : *state_.mutable_groups()) entry.mutable_group()->set_session(state_.session());
  tell_all(context);
}

void Node::tell_all(Context& context) const {
  const auto way = way_to_coordinator();
  if (way && state_.has_manager()) context.send(*way, msg::about<msg::ManagerUp>(state_.manager()));
  for (const Entry& entry : state_.groups()) tell(context, entry);
  blame_for_weights(context);
}

void Node::tell(Context& context, const Entry& entry) const {
  const bool is_going = state_.stage() == State::LEAVING || state_.stage() == State::SAVING ||
                        state_.stage() == State::STOPPING;
  const auto way = way_to_coordinator();
  if (way && !(is_going && entry.up())) tell_of(context, *way, entry);
}

void Node::blame_for_weights(Context& context) const {
  const auto way = way_to_coordinator();
  if (!way || state_.weights_damage().empty()) return;
  for (const msg::GroupShape& shape : running_shapes()) {
    msg::Blame blame;
    blame.set_group(shape.name());
    blame.set_reason(state_.weights_damage());
    context.send(*way, std::move(blame));
  }
}

// The gateway's own requests could need this node's groups, so those leave only now.
void Node::leave_after_gateway(Context& context) {
  if (state_.joined()) return begin_to_leave(context);
  if (!has_election_ || !state_.coordinates()) return save_and_stop(context);
  state_.set_stage(State::HANDING_OVER);
  context.set_alarm(context.now() + wait_for_successor);
}

void Node::begin_to_leave(Context& context) {
  state_.set_stage(State::LEAVING);
  const Duration left = std::max(Time(state_.drain_ends_at()) - context.now(), Duration::zero());
  context.set_alarm(context.now() + left + time_to_flush);
  context.send(roster(state_.joined_node()), msg::NodeLeaving());
  for (Entry& entry : *state_.mutable_groups()) {
    if (!entry.up()) continue;
    entry.set_is_needed(true);
    auto leaving = msg::about_group<msg::GroupLeaving>(rank_0_of(entry.group()));
    leaving.set_within(left.count());
    context.send(roster(state_.joined_node()), std::move(leaving));
  }
  leave_once_unneeded(context);
}

void Node::leave_once_unneeded(Context& context) {
  if (state_.stage() == State::LEAVING && std::ranges::none_of(state_.groups(), &Entry::is_needed))
    save_and_stop(context);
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
  tell_flaw(context, msg::Fitness::LEAVING, true);
  for (const std::string& path : supervisors()) {
    context.send(Ref<SupervisorInbox>(context.process(), path), msg::Stop());
  }
}

std::vector<std::string> Node::supervisors() const {
  std::vector<std::string> paths;
  if (may_coordinate_) paths.emplace_back(coordinator_name);
  if (has_gateway_) paths.emplace_back(front_name);
  if (has_hicache_) paths.emplace_back(hicache_name);
  for (const auto& entry : state_.groups()) paths.push_back(name_of(entry));
  return paths;
}

msg::Summary Node::summary() const {
  msg::Summary summary;
  summary.set_state(state_.stage() == State::RUNNING ? "running" : "stopping");
  msg::NodeVitals& vitals = *summary.mutable_vitals()->mutable_node();
  *vitals.mutable_settings() = under_config(state_.settings(), state_.configured_limits());
  vitals.set_coordinates(state_.coordinates());
  vitals.set_has_gateway(has_gateway_);
  vitals.set_weights_damage(state_.weights_damage());
  vitals.set_allows_faults(allows_faults_);
  vitals.set_name(card_.name());
  vitals.set_version(card_.version());
  *vitals.mutable_tenants() = state_.tenants();
  vitals.set_reloads(state_.reloads());
  *vitals.mutable_last_reload() = state_.last_reload();
  vitals.set_regrouping(describe_regrouping());
  *vitals.mutable_stale_files() = state_.stale_files();
  const auto add_child = [&](const std::string& path) {
    summary.add_children()->mutable_address()->set_path(path);
  };
  add_child(console({}).address.path());
  if (has_uplink_) add_child(uplink({}).address.path());
  for (const std::string& path : supervisors()) {
    const auto group = std::ranges::find(state_.groups(), path, name_of);
    if (group == state_.groups().end() || !group->is_removed()) add_child(path);
  }
  if (has_roster_ && state_.coordinates()) add_child(roster({}).address.path());
  return summary;
}

}  // namespace baton::actors
