#include "actors/supervisor/node.hpp"

#include <algorithm>
#include <cassert>

#include "actors/runtime/actor.hpp"
#include "actors/supervisor/supervisor.hpp"

namespace baton::actors {
namespace {

// After the drain's own limit, for the front to write its last errors out.
constexpr Duration time_to_flush = std::chrono::seconds(3);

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

Node::Node(const std::vector<msg::GroupShape>& groups, const config::Recovery& recovery,
           Duration drain_timeout)
    : recovery_(recovery), drain_timeout_(drain_timeout) {
  for (const msg::GroupShape& shape : groups) *state_.add_groups()->mutable_group()->mutable_shape() = shape;
}

void Node::on(Context& context, const msg::Start&) {
  context.spawn(front_name, make_actor<Supervisor>(front_table(), recovery_));
  for (const auto& entry : state_.groups()) {
    const msg::GroupShape& shape = entry.group().shape();
    context.spawn(shape.name(), make_actor<Supervisor>(rank_table(shape), recovery_));
  }
}

void Node::on(Context& context, const msg::Alarm&) {
  stop_all(context);
}

void Node::on(Context& context, const msg::ChildrenUp& up) {
  if (context.sender().path() == front_name) {
    *state_.mutable_front() = up.members(0).process();
    for (const auto& entry : state_.groups()) tell_front(context, entry);
    return;
  }
  State::Entry& entry = entry_of(context.sender().path());
  *entry.mutable_group()->mutable_members() = up.members();
  entry.set_up(true);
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
  State::Entry& entry = entry_of(context.sender().path());
  const bool was_up = entry.up();
  entry.set_up(false);
  entry.set_reason(down.reason());
  entry.set_back_at(context.now().count() + down.back_in());
  tell_front(context, entry);
  if (was_up) tell_ranks(context, entry);
}

void Node::on(Context& context, const msg::Stopped&) {
  const std::string& path = context.sender().path();
  if (std::ranges::count(state_.stopped(), path) == 0) state_.add_stopped(path);
  if (state_.stopped_size() <= state_.groups_size()) return;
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
  stop_all(context);
}

Node::State::Entry& Node::entry_of(const std::string& group) {
  auto& groups = *state_.mutable_groups();
  const auto found =
      std::ranges::find_if(groups, [&](const auto& entry) { return entry.group().shape().name() == group; });
  assert(found != groups.end());
  return *found;
}

void Node::tell_front(Context& context, const State::Entry& entry) const {
  if (!state_.has_front()) return;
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
  for (const auto& entry : state_.groups()) paths.push_back(entry.group().shape().name());
  return paths;
}

msg::Summary Node::summary() const {
  msg::Summary summary;
  summary.set_state(state_.stage() == State::RUNNING ? "running" : "stopping");
  summary.add_children()->mutable_address()->set_path("console");
  for (const std::string& path : supervisors()) summary.add_children()->mutable_address()->set_path(path);
  return summary;
}

}  // namespace baton::actors
