#include "actors/node/membership/roster.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/node/membership/kv_transport.hpp"
#include "actors/node/membership/standing.hpp"
#include "actors/node/supervisor/group_entry.hpp"

namespace baton::actors {
namespace {

using Vitals = msg::RosterVitals;

void set_standing(Context& context, Standing& worker, Vitals::Standing standing,
                  const std::string& reason = {}) {
  worker.set_standing(standing);
  worker.set_reason(reason);
  worker.set_since(context.now().count());
  context.log(is_missed(worker) ? Severity::warning : Severity::info, describe(worker));
}

void turn_away(Context& context, const msg::Join& join, const std::string& reason, bool is_final) {
  msg::Unwelcome unwelcome;
  unwelcome.set_session(join.session());
  unwelcome.set_reason(reason);
  unwelcome.set_is_final(is_final);
  context.send(uplink(context.sender().process()), std::move(unwelcome));
}

// A fact that only one node reports was added in a later version, and does not count as a difference.
std::vector<std::string> differences(const msg::NodeCard& ours, const msg::NodeCard& theirs) {
  std::vector<std::string> found;
  const auto compare = [&](const auto& our_facts, const auto& their_facts) {
    for (const msg::Fact& fact : their_facts) {
      const auto own = std::ranges::find(our_facts, fact.name(), &msg::Fact::name);
      if (own == our_facts.end() || own->value() == fact.value()) continue;
      found.push_back(fmt::format("{} is {} on node {}, but {} on node {}", fact.name(), fact.value(),
                                  theirs.name(), own->value(), ours.name()));
    }
  };
  compare(ours.facts(), theirs.facts());
  compare(ours.unkeyed_facts(), theirs.unkeyed_facts());
  return found;
}

}  // namespace

Roster::Roster(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups)
    : first_node_(config.nodes.front().name),
      has_election_(config.has_election()),
      longest_silence_(config.recovery.watchdog),
      pulse_(longest_silence_),
      card_(std::move(card)) {
  state_.mutable_members()->mutable_groups()->Assign(groups.begin(), groups.end());
  for (const config::Node& node : config.nodes) state_.mutable_members()->add_nodes(node.name);
  if (!has_election_) reset(msg::Epoch());
}

void Roster::on(Context& context, const msg::Start&) {
  if (state_.has_epoch()) begin_term(context);
}

// The sessions of the last term just lapse, since the coordinator that knew of them is gone.
void Roster::on(Context& context, const msg::Coordinate& order) {
  state_.clear_epoch();
  state_.clear_workers();
  state_.clear_front();
  state_.clear_isolated_ticks();
  if (!order.has_epoch()) return context.set_alarm(std::nullopt);
  reset(order.epoch());
  begin_term(context);
}

void Roster::reset(const msg::Epoch& epoch) {
  *state_.mutable_epoch() = epoch;
  expect_workers();
}

void Roster::expect_workers() {
  for (const std::string& name : state_.members().nodes()) {
    if (name != card_.name() && worker_named(name) == nullptr)
      state_.add_workers()->mutable_vitals()->set_name(name);
  }
}

// A node that the config no longer names may stay, but is not missed once it is gone.
void Roster::on(Context&, const msg::Members& members) {
  *state_.mutable_members() = members;
  if (!state_.has_epoch()) return;
  auto& workers = *state_.mutable_workers();
  const auto is_forgotten = [&](const Worker& worker) {
    return !is_in_session(worker.vitals()) &&
           std::ranges::count(members.nodes(), worker.vitals().name()) == 0;
  };
  workers.erase(std::remove_if(workers.begin(), workers.end(), is_forgotten), workers.end());
  expect_workers();
}

void Roster::begin_term(Context& context) const {
  for (const Worker& worker : state_.workers())
    context.log(Severity::info, "waiting for node " + worker.vitals().name());
  context.set_alarm(context.now() + pulse_.tick());
}

// A node that reaches no other may well be the one that is cut off, so it lets another be elected.
void Roster::note_isolation(Context& context) {
  const auto any = [this](auto holds) {
    return std::ranges::any_of(state_.workers(), holds, &Worker::vitals);
  };
  const bool was_isolated = pulse_.is_too_long(state_.isolated_ticks());
  state_.set_isolated_ticks(any(is_missed) && !any(is_in_session) ? state_.isolated_ticks() + 1 : 0);
  if (pulse_.is_too_long(state_.isolated_ticks()) == was_isolated) return;
  msg::Fitness fitness;
  fitness.set_flaw(msg::Fitness::ISOLATED);
  fitness.set_has_flaw(!was_isolated);
  context.send(uplink(context.process()), std::move(fitness));
}

void Roster::on(Context& context, const msg::Alarm&) {
  for (Worker& worker : *state_.mutable_workers()) {
    if (!is_in_session(worker.vitals())) continue;
    worker.set_silent_ticks(worker.silent_ticks() + 1);
    if (pulse_.is_too_long(worker.silent_ticks())) end_session(context, worker, pulse_.silence());
  }
  if (has_election_) note_isolation(context);
  context.set_alarm(context.now() + pulse_.tick());
}

void Roster::on(Context& context, const msg::PeerDown& down) {
  if (Worker* worker = session_of(down.process())) end_session(context, *worker, "its link was closed");
}

// A node whose config has no etcd yet names no epoch. It only ever follows the first node.
void Roster::on(Context& context, const msg::Join& join) {
  if (!state_.has_epoch() || (join.has_epoch() && join.epoch() != state_.epoch()))
    return turn_away(context, join, "it does not coordinate", false);
  Worker* worker = session_of(context.sender().process());
  if (worker != nullptr && worker->session() == join.session()) {
    worker->set_silent_ticks(0);
    return welcome(context, *worker, join);
  }
  if (worker != nullptr) end_session(context, *worker, "it stopped hearing from this node");
  consider(context, join);
}

void Roster::on(Context& context, const msg::NodeLeaving&) {
  Worker* worker = session_of(context.sender().process());
  if (worker != nullptr) set_standing(context, *worker->mutable_vitals(), Vitals::LEAVING);
}

// A worker that restarted a group between two sessions has sent no GroupDown for it, so the old incarnation
// may still be listed as up.
void Roster::on(Context& context, const msg::GroupUp& up) {
  Worker* worker = session_of(context.sender().process());
  if (worker == nullptr) return;
  const std::string& name = up.group().shape().name();
  if (const auto holder = node_with(name, worker->vitals().name())) {
    return context.log(Severity::error,
                       fmt::format("{} of node {} is not used, since node {} has a group of that name", name,
                                   worker->vitals().name(), *holder));
  }
  msg::GroupEntry* entry = entry_of(worker->node(), name);
  if (entry == nullptr) entry = worker->add_groups();
  if (entry->up()) lose(context, *entry, "its node restarted it", context.now());
  *entry->mutable_group() = up.group();
  entry->set_up(true);
  entry->clear_leave_by();
  tell_front(context, *entry);
}

void Roster::on(Context& context, const msg::GroupDown& down) {
  msg::GroupEntry* entry = entry_of(context.sender().process(), down.group().shape().name());
  if (entry == nullptr) return;
  note_loss(*entry, down.reason(), context.now() + Duration(down.back_in()));
  entry->set_is_removed(down.is_removed());
  entry->set_is_replaced(down.is_replaced());
  tell_front(context, *entry);
  if (!down.is_removed()) return;
  auto& groups = *session_of(context.sender().process())->mutable_groups();
  groups.erase(std::ranges::find(groups, down.group().shape().name(), name_of));
}

void Roster::on(Context& context, const msg::GroupLeaving& leaving) {
  if ((leaving.is_for_reload() || leaving.leader().node() == context.process().node()) && state_.has_front())
    return context.send(router(state_.front()), leaving);
  if (leaving.is_for_reload()) return;
  msg::GroupEntry* entry = entry_of(leaving.leader(), group_of(leaving.leader()));
  if (entry == nullptr || !entry->up() || rank_0_of(entry->group()) != leaving.leader()) return;
  entry->set_leave_by(context.now().count() + leaving.within());
  if (state_.has_front()) return context.send(router(state_.front()), leaving);
  lose(context, *entry, "it was asked to", context.now());
  on(context, msg::about_group<msg::GroupVacated>(leaving.leader()));
}

void Roster::on(Context& context, const msg::ManagerUp& up) {
  Worker* worker = session_of(up.process());
  if (worker == nullptr) return;
  *worker->mutable_manager() = up.process();
  if (state_.has_front()) context.send(router(state_.front()), up);
}

void Roster::on(Context& context, const msg::Blame& blame) {
  if (state_.has_front()) context.send(router(state_.front()), blame);
}

void Roster::on(Context& context, const msg::Settings& settings) {
  *state_.mutable_settings() = settings;
  update_workers(context);
}

void Roster::on(Context& context, const msg::FrontUp& up) {
  if (!state_.has_epoch()) return;
  *state_.mutable_front() = up.process();
  update_workers(context);
  for (const Worker& worker : state_.workers()) {
    if (worker.has_manager())
      context.send(router(up.process()), msg::about<msg::ManagerUp>(worker.manager()));
    for (const msg::GroupEntry& entry : worker.groups()) tell_front(context, entry);
  }
  for (const Worker& worker : state_.workers()) {
    for (const msg::GroupEntry& entry : worker.groups()) {
      if (!entry.up() || !entry.has_leave_by()) continue;
      auto leaving = msg::about_group<msg::GroupLeaving>(rank_0_of(entry.group()));
      leaving.set_within(entry.leave_by() - context.now().count());
      context.send(router(up.process()), std::move(leaving));
    }
  }
}

void Roster::on(Context& context, const msg::FrontDown&) {
  state_.clear_front();
  update_workers(context);
}

void Roster::consider(Context& context, const msg::Join& join) {
  Worker* known = worker_named(join.card().name());
  const bool is_same_boot = known != nullptr && known->node() == context.sender().process();
  if (join.was_welcomed() || (is_same_boot && join.session() <= known->session()))
    return turn_away(context, join, "it has given this node up", false);
  if (known != nullptr && is_in_session(known->vitals()))
    return turn_away(context, join, "it still counts another node of this name as joined", false);
  const std::optional<std::string> objection = objection_to(join);
  if (!objection) return begin_session(context, join);

  // A refused node that the config does not name gets no entry, so it is not reported as missing afterwards.
  Standing stranger;
  stranger.set_name(join.card().name());
  set_standing(context, known != nullptr ? *known->mutable_vitals() : stranger, Vitals::REFUSED, *objection);
  turn_away(context, join, *objection, true);
}

std::optional<std::string> Roster::objection_to(const msg::Join& join) const {
  std::vector<std::string> objections = differences(card_, join.card());
  if (join.card().kv_transport() != card_.kv_transport())
    objections.push_back(describe_other_transport(card_, join.card().name(), join.card().kv_transport()));
  if (join.card().name() == card_.name())
    objections.emplace_back("it has the name of the node that coordinates");
  for (const msg::GroupShape& group : join.groups()) {
    if (const auto holder = node_with(group.name(), join.card().name())) {
      objections.push_back(
          fmt::format("{} is on node {} already (groups are numbered in order, so their configs differ in an "
                      "earlier [[group]])",
                      group.name(), *holder));
    }
  }
  if (objections.empty()) return std::nullopt;
  return fmt::to_string(fmt::join(objections, "; "));
}

std::optional<std::string> Roster::node_with(const std::string& group, const std::string& besides) const {
  if (std::ranges::count(state_.members().groups(), group, &msg::GroupShape::name) > 0) return card_.name();
  for (const Worker& worker : state_.workers()) {
    const std::string& name = worker.vitals().name();
    if (name != besides && std::ranges::count(worker.groups(), group, name_of) > 0) return name;
  }
  return std::nullopt;
}

void Roster::begin_session(Context& context, const msg::Join& join) {
  Worker* known = worker_named(join.card().name());
  Worker& worker = known != nullptr ? *known : *state_.add_workers();
  worker.mutable_vitals()->set_name(join.card().name());
  *worker.mutable_node() = context.sender().process();
  worker.set_session(join.session());
  worker.set_silent_ticks(0);
  for (const msg::GroupShape& shape : join.groups())
    *worker.add_groups()->mutable_group()->mutable_shape() = shape;
  set_standing(context, *worker.mutable_vitals(), Vitals::JOINED);
  context.watch(worker.node());
  welcome(context, worker, join);
}

// The worker's ranks may still be alive. But the coordinator drops those ranks for good, with every attempt
// that they knew of.
void Roster::end_session(Context& context, Worker& worker, const std::string& reason) {
  Standing& vitals = *worker.mutable_vitals();
  vitals.standing() == Vitals::LEAVING ? set_standing(context, vitals, Vitals::LEFT)
                                       : set_standing(context, vitals, Vitals::LOST, reason);
  if (worker.has_manager() && state_.has_front())
    context.send(router(state_.front()), msg::about<msg::ManagerDown>(worker.manager()));
  for (msg::GroupEntry& entry : *worker.mutable_groups())
    lose(context, entry, describe(vitals), context.now());
  worker.clear_groups();
  worker.clear_manager();
}

msg::Welcome Roster::welcome_for(const Worker& worker) const {
  msg::Welcome welcome;
  welcome.set_session(worker.session());
  welcome.set_longest_silence(longest_silence_.count());
  welcome.set_kv_transport(card_.kv_transport());
  if (state_.has_front()) *welcome.mutable_coordinator() = state_.front();
  if (state_.has_settings()) *welcome.mutable_settings() = state_.settings();
  return welcome;
}

void Roster::welcome(Context& context, const Worker& worker, const msg::Join& join) const {
  if (join.settings().version() > state_.settings().version())
    context.send(node(context.process()), join.settings());
  msg::Welcome welcome = welcome_for(worker);
  welcome.set_join_sent_at(join.sent_at());
  welcome.set_answered_at(context.now().count());
  context.send(uplink(worker.node()), std::move(welcome));
}

void Roster::update_workers(Context& context) const {
  for (const Worker& worker : state_.workers()) {
    if (is_in_session(worker.vitals())) context.send(uplink(worker.node()), welcome_for(worker));
  }
}

void Roster::lose(Context& context, msg::GroupEntry& entry, const std::string& reason, Time back_at) const {
  note_loss(entry, reason, back_at);
  tell_front(context, entry);
}

void Roster::tell_front(Context& context, const msg::GroupEntry& entry) const {
  if (state_.has_front()) tell_of(context, Ref<GroupNews>(router(state_.front()).address), entry);
}

Roster::Worker* Roster::worker_named(const std::string& name) {
  for (Worker& worker : *state_.mutable_workers()) {
    if (worker.vitals().name() == name) return &worker;
  }
  return nullptr;
}

Roster::Worker* Roster::session_of(const msg::Process& process) {
  Worker* worker = worker_named(is_on_first_node(process) ? first_node_ : process.node());
  const bool is_current = worker != nullptr && worker->node().boot() == process.boot();
  return is_current && is_in_session(worker->vitals()) ? worker : nullptr;
}

msg::GroupEntry* Roster::entry_of(const msg::Process& sender, std::string_view group) {
  Worker* worker = session_of(sender);
  if (worker == nullptr) return nullptr;
  const auto found = std::ranges::find(*worker->mutable_groups(), group, name_of);
  return found == worker->groups().end() ? nullptr : &*found;
}

msg::Summary Roster::summary() const {
  msg::Summary summary;
  for (const Worker& worker : state_.workers()) {
    *summary.mutable_vitals()->mutable_roster()->add_workers() = worker.vitals();
    if (is_in_session(worker.vitals()))
      *summary.add_children()->mutable_address() = node(worker.node()).address;
    if (is_missed(worker.vitals())) summary.add_problems("says that " + describe(worker.vitals()));
  }
  summary.set_state("running");
  summary.set_detail(fmt::format("{} of {} workers joined", summary.children_size(), state_.workers_size()));
  return summary;
}

}  // namespace baton::actors
