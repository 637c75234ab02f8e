// How a node applies a reloaded config. Limits change at once. Groups change one at a time, and a group stops
// only once the admission queue has moved its requests.
#include <fmt/format.h>

#include <algorithm>

#include "actors/front/admission/limits.hpp"
#include "actors/node/supervisor/group_entry.hpp"
#include "actors/node/supervisor/node.hpp"
#include "actors/node/supervisor/regrouping.hpp"

namespace baton::actors {
namespace {

using Change = msg::GroupChange;

constexpr Duration ask_to_leave_every = std::chrono::milliseconds(100);

void log_outcome(Context& context, const msg::ReloadOutcome& outcome) {
  if (!outcome.error().empty())
    return context.log(Severity::error,
                       "reload: the config and the keys stay as they were: " + outcome.error());
  context.log(Severity::info, outcome.applied().empty()
                                  ? "reload: there is nothing to apply"
                                  : fmt::format("reload: applied {}", fmt::join(outcome.applied(), "; ")));
  if (!outcome.needs_restart().empty())
    context.log(Severity::warning,
                fmt::format("reload: a restart is needed for {}", fmt::join(outcome.needs_restart(), "; ")));
}

}  // namespace

void Node::on(Context& context, const msg::Reload& order) const {
  if (!passes_on(context, order.node(), order))
    context.send(config_edge(context.process()), msg::ReadConfig());
}

void Node::on(Context& context, const msg::Reconfigure& order) {
  state_.set_reloads(state_.reloads() + 1);
  *state_.mutable_last_reload() = order.outcome();
  if (order.outcome().applied().empty() && order.has_lineup() &&
      next_change(running_shapes(), order.lineup()))
    state_.mutable_last_reload()->add_applied("the groups that an earlier reload has not changed yet");
  log_outcome(context, state_.last_reload());
  if (!order.outcome().error().empty()) return;
  if (order.limits().SerializeAsString() != state_.configured_limits().SerializeAsString())
    change_limits(context, order.limits());
  *state_.mutable_tenants() = order.tenants();
  *state_.mutable_nodes() = order.nodes();
  *state_.mutable_lineup() = order.lineup();
  state_.set_is_lineup_given_up(false);
  tell_of_members(context);
  regroup(context);
}

// A limit from the console ends here for good, and does not come back if the config's old value does.
void Node::change_limits(Context& context, const msg::Limits& limits) {
  *state_.mutable_configured_limits() = limits;
  if (state_.coordinates() && state_.settings().version() > 0) {
    *state_.mutable_settings() = under_config(state_.settings(), limits);
    state_.mutable_settings()->set_version(state_.settings().version() + 1);
  }
  share_settings(context);
}

// Until the admission queue has let a group go, the change is chosen afresh each time, so a later reload can
// overrule it.
void Node::regroup(Context& context) {
  if (state_.stage() != State::RUNNING || !state_.has_lineup() || state_.change().phase() != Change::LEAVING)
    return;
  const bool was_changing = state_.has_change();
  const std::optional<Change> change =
      state_.is_lineup_given_up()
          ? next_return(running_shapes(), {state_.removals().begin(), state_.removals().end()},
                        state_.lineup())
          : next_change(running_shapes(), state_.lineup());
  if (!change) {
    if (was_changing) context.log(Severity::info, "reload: the groups have stopped changing");
    return end_regrouping(context);
  }
  *state_.mutable_change() = *change;
  if (!change->has_from()) return start_successor(context);
  const Entry& entry = entry_of(change->from().name());
  if (!entry.up()) return retire(context);
  auto leaving = msg::about_group<msg::GroupLeaving>(rank_0_of(entry.group()));
  leaving.set_is_for_reload(true);
  if (change->has_to() || change->has_heir())
    *leaving.mutable_successor() = change->has_to() ? change->to() : change->heir();
  on(context, leaving);
  context.set_alarm(context.now() + ask_to_leave_every);
}

void Node::retire(Context& context) {
  state_.mutable_change()->set_phase(Change::RETIRING);
  context.log(Severity::info, "reload: " + describe_regrouping());
  context.send(Ref<SupervisorInbox>(context.process(), state_.change().from().name()), msg::Retire());
}

void Node::on(Context& context, const msg::Retired&) {
  if (!is_changing(context.sender().path(), Change::RETIRING)) return;
  if (state_.change().has_heir()) *state_.add_removals() = state_.change();
  state_.change().has_to() ? start_successor(context) : finish_change(context);
}

void Node::start_successor(Context& context) {
  if (state_.stage() != State::RUNNING && state_.stage() != State::DRAINING) return;
  Change& change = *state_.mutable_change();
  const std::string& name = change.to().name();
  if (std::ranges::count(state_.groups(), name, name_of) == 0) {
    context.spawn(name, make_supervisor(name));
    *state_.add_groups()->mutable_group()->mutable_shape() = change.to();
  }
  Entry& entry = entry_of(name) = {};
  *entry.mutable_group()->mutable_shape() = change.to();
  change.set_phase(Change::STARTING);
  context.log(Severity::info, "reload: " + describe_regrouping());
  msg::Assign assign;
  *assign.mutable_shape() = change.to();
  assign.set_is_trial(!change.is_undoing());
  context.send(Ref<SupervisorInbox>(context.process(), name), std::move(assign));
  tell_of_members(context);
  if (change.is_undoing()) finish_change(context);
}

// The group gets its old shape back, if it had one. The changes that were yet to come are given up, since
// they may take away capacity that this group was to replace. That does not hold if a later reload has
// already dropped the group.
void Node::undo_change(Context& context, const std::string& reason) {
  Change& change = *state_.mutable_change();
  const bool gives_up = asks_for(state_.lineup(), change.to());
  const std::string error = fmt::format("{} did not start{}: {}", change.to().name(),
                                        gives_up ? ", so no further group was changed" : "", reason);
  context.log(Severity::error, "reload: " + error);
  if (gives_up) state_.mutable_last_reload()->set_error(error);
  state_.set_is_lineup_given_up(gives_up);
  Change undoing;
  *undoing.mutable_from() = change.to();
  if (change.has_from()) *undoing.mutable_to() = change.from();
  undoing.set_phase(Change::RETIRING);
  undoing.set_is_undoing(true);
  change = std::move(undoing);
}

void Node::finish_change(Context& context) {
  state_.mutable_change()->set_phase(Change::LEAVING);
  tell_of_members(context);
  blame_for_weights(context);
  regroup(context);
}

void Node::end_regrouping(Context& context) {
  state_.clear_change();
  state_.clear_lineup();
  state_.clear_removals();
  for (Entry& entry : *state_.mutable_groups()) {
    if (!entry.has_heir()) continue;
    entry.set_has_heir(false);
    tell(context, entry);
  }
}

bool Node::is_changing(const std::string& group, Change::Phase phase) const {
  return state_.has_change() && name_of_group(state_.change()) == group && state_.change().phase() == phase;
}

void Node::tell_of_members(Context& context) const {
  msg::Members members;
  for (const msg::GroupShape& shape : running_shapes()) *members.add_groups() = shape;
  *members.mutable_nodes() = state_.nodes();
  if (has_roster_) context.send(roster(context.process()), members);
  if (has_uplink_) context.send(uplink(context.process()), members);
}

std::vector<msg::GroupShape> Node::running_shapes() const {
  std::vector<msg::GroupShape> shapes;
  for (const Entry& entry : state_.groups()) {
    if (!entry.is_removed()) shapes.push_back(entry.group().shape());
  }
  return shapes;
}

std::string Node::describe_regrouping() const {
  if (!state_.has_change()) return {};
  const Change& change = state_.change();
  const std::string& name = name_of_group(change);
  if (change.phase() == Change::STARTING) return name + " starts";
  if (change.phase() == Change::RETIRING)
    return name + (change.has_to() ? " stops, to start again" : " stops");
  return name + " serves until the cluster can spare it";
}

}  // namespace baton::actors
