#include "actors/node/supervisor/supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::actors {
namespace {

using namespace std::chrono_literals;

// A dying process closes its sockets before it can be reaped, so its peers often report the failure first.
// The exit status explains more, so the supervisor waits this long for it.
constexpr Duration wait_for_exit = 100ms;
constexpr Duration first_backoff = 1s;

}  // namespace

std::vector<ChildSpec> rank_table(const msg::GroupShape& group) {
  std::vector<ChildSpec> table;
  for (int rank = 0; rank < group.tp(); ++rank) {
    const std::string name = rank_name(group.name(), rank);
    table.push_back({name, {name, name + "/executor"}});
  }
  return table;
}

Supervisor::Supervisor(std::vector<ChildSpec> children, const config::Recovery& recovery,
                       bool starts_on_standby)
    : specs_(std::move(children)), recovery_(recovery) {
  state_.set_is_on_standby(starts_on_standby);
  if (starts_on_standby) state_.set_stage(State::STOPPED);
}

void Supervisor::on(Context& context, const msg::Start&) {
  if (!state_.is_on_standby()) start_children(context);
}

void Supervisor::on(Context& context, const msg::Alarm&) {
  if (is_watching()) return check_children(context);
  if (state_.stage() == State::FAILING) return fail(context, state_.reason(), !has_only_lost_a_link());
  if (state_.stage() == State::BACKING_OFF) start_children(context);
}

void Supervisor::on(Context& context, const msg::Started& started) {
  const auto index = index_of(started.member().process());
  if (!index || state_.stage() != State::STARTING) return;
  *state_.mutable_children(*index)->mutable_member() = started.member();
  state_.mutable_children(*index)->set_started(true);
  state_.mutable_children(*index)->set_is_cold(started.warms_up());
  context.watch(started.member().process());
  if (!std::ranges::all_of(state_.children(), &State::Child::started)) return;
  std::ranges::any_of(state_.children(), &State::Child::is_cold) ? warm_up_children(context)
                                                                 : report_children_up(context);
}

// A warm-up runs collectives, so all the ranks begin it together.
void Supervisor::warm_up_children(Context& context) {
  state_.set_stage(State::WARMING_UP);
  watchdog().reset(state_.children_size());
  msg::WarmUp order;
  for (const auto& child : state_.children()) *order.add_members() = child.member();
  for (const msg::Member& member : order.members()) context.send(executor(member.process()), order);
}

void Supervisor::on(Context& context, const msg::WarmedUp& warmed) {
  const auto index = index_of(context.sender().process());
  if (!index || state_.stage() != State::WARMING_UP) return;
  state_.mutable_children(*index)->set_is_cold(false);
  if (std::ranges::any_of(state_.children(), &State::Child::is_cold)) return;
  state_.set_is_batch_variant(!warmed.batch_variance().empty());
  if (state_.is_batch_variant()) {
    context.log(Severity::warning, fmt::format("same bits does not hold on {}: {} changed a token's logits",
                                               context.self().path(), warmed.batch_variance()));
  }
  report_children_up(context);
}

void Supervisor::report_children_up(Context& context) {
  state_.set_stage(State::RUNNING);
  state_.set_start_took(context.now().count() - state_.started_at());
  watchdog().reset(state_.children_size());
  if (state_.counter() > 1) context.log(Severity::info, fmt::format("{} is back", context.self().path()));
  msg::ChildrenUp up;
  up.set_is_batch_variant(state_.is_batch_variant());
  for (const auto& child : state_.children()) *up.add_members() = child.member();
  context.send(node(context.process()), std::move(up));
}

void Supervisor::on(Context& context, const msg::Failed& failed) {
  if (!index_of(failed.process()) || !is_watching()) return;
  if (failed.is_planned()) return restart(context, failed.reason());
  state_.set_stage(State::FAILING);
  state_.set_reason(failed.reason());
  context.set_alarm(context.now() + wait_for_exit);
}

// A child whose link is lost may still be alive, but it is restarted, since it could have missed the news
// that some group is down.
void Supervisor::on(Context& context, const msg::PeerDown& down) {
  auto failed = msg::about<msg::Failed>(down.process());
  failed.set_reason(link_lost(down.process()));
  on(context, failed);
}

void Supervisor::on(Context& context, const msg::Heartbeat& heartbeat) {
  if (const auto index = index_of(context.sender().process())) watchdog().note_heartbeat(*index, heartbeat);
}

void Supervisor::on(Context& context, const msg::Stop&) {
  state_.set_stopping(true);
  kill_children(context);
}

void Supervisor::on(Context& context, const msg::Standby& standby) {
  if (state_.stopping() || standby.is_on() == state_.is_on_standby()) return;
  state_.set_is_on_standby(standby.is_on());
  if (standby.is_on()) {
    context.send(node(context.process()), msg::ChildrenDown());
    kill_children(context);
  } else if (state_.stage() == State::STOPPED) {
    start_children(context);
  }
}

void Supervisor::on(Context& context, const msg::Retire&) {
  if (state_.stopping()) return;
  state_.set_is_on_standby(true);
  msg::ChildrenDown down;
  down.set_reason("the config has changed");
  context.send(node(context.process()), std::move(down));
  kill_children(context);
}

// The count of starts goes on, so no two incarnations of a rank are alike.
void Supervisor::on(Context& context, const msg::Assign& assign) {
  if (state_.stopping()) return;
  State fresh;
  fresh.set_counter(state_.counter());
  *fresh.mutable_assignment() = assign;
  if (!assign.is_trial()) fresh.set_start_took(0);
  restore(fresh);
  start_children(context);
}

void Supervisor::restore(const msg::SupervisorState& state) {
  state_ = state;
  if (state.has_assignment()) specs_ = rank_table(state.assignment().shape());
}

void Supervisor::on(Context&, const msg::ProcessStarted& started) {
  if (const auto index = index_of(started.process())) state_.mutable_children(*index)->set_pid(started.pid());
}

void Supervisor::on(Context& context, const msg::ProcessExited& exited) {
  const auto index = index_of(exited.process());
  if (!index) return;
  state_.mutable_children(*index)->set_alive(false);
  state_.mutable_children(*index)->set_pid(0);
  if (state_.stage() == State::KILLING) return continue_once_reaped(context);
  fail(context, fmt::format("{} {}", exited.process().name(), exited.how()), !exited.signalled());
}

// The probe is sent after the sample is taken, or the work of answering it would make the process look busy.
void Supervisor::on(Context& context, const msg::ProcessSample& sample) {
  const auto index = index_of(sample.process());
  if (!index) return;
  watchdog().note_sample(*index, sample.busy());
  if (state_.stage() != State::RUNNING && state_.stage() != State::WARMING_UP) return;
  context.send(Ref<Accepts<msg::Probe>>(sample.process(), specs_[*index].actors.back()), msg::Probe());
}

void Supervisor::start_children(Context& context) {
  state_.set_stage(State::STARTING);
  state_.set_counter(state_.counter() + 1);
  state_.set_started_at(context.now().count());
  state_.clear_children();
  for (const ChildSpec& spec : specs_) {
    auto& child = *state_.add_children();
    child.set_alive(true);
    auto& process = *child.mutable_member()->mutable_process();
    process = context.process();
    process.set_name(spec.process);
    process.set_counter(state_.counter());
    auto start = msg::about<msg::StartProcess>(process);
    start.set_generation(state_.assignment().shape().generation());
    context.send(process_edge(process), std::move(start));
  }
  watchdog().reset(state_.children_size());
  context.set_alarm(context.now() + tick());
}

void Supervisor::check_children(Context& context) {
  const bool loading = state_.stage() == State::STARTING;
  for (int index = 0; loading && index < state_.children_size(); ++index) {
    if (state_.children(index).started()) watchdog().excuse(index);
  }
  if (const auto verdict = watchdog().tick(loading)) {
    const auto frozen = verdict->frozen_child;
    return fail(context, frozen ? specs_[*frozen].process + " is frozen" : "a step is stuck on every rank",
                false);
  }
  for (const auto& child : state_.children()) {
    context.send(process_edge(context.process()), msg::about<msg::SampleProcess>(child.member().process()));
  }
  context.set_alarm(context.now() + tick());
}

// Such a child may have been killed from outside, and be slow to end.
bool Supervisor::has_only_lost_a_link() const {
  return std::ranges::any_of(state_.children(), [&](const State::Child& child) {
    return state_.reason() == link_lost(child.member().process());
  });
}

void Supervisor::fail(Context& context, const std::string& reason, bool is_own_fault) {
  state_.set_reason(reason);
  const Duration backoff = charge_failure(context.now());
  msg::ChildrenDown down;
  down.set_reason(reason);
  down.set_back_in(backoff.count() + state_.start_took());
  down.set_backs_off(backoff > Duration::zero());
  down.set_fatal(!state_.has_start_took() && (is_own_fault || backoff > Duration::zero()));
  if (backoff > Duration::zero()) {
    context.log(Severity::error, fmt::format("{} keeps failing, and starts again in {:.0f} s: {}",
                                             context.self().path(), in_seconds(backoff), reason));
  } else if (!down.fatal()) {
    context.log(Severity::warning, fmt::format("{} restarts: {}", context.self().path(), reason));
  }
  if (down.fatal()) state_.has_assignment() ? state_.set_is_on_standby(true) : state_.set_stopping(true);
  context.send(node(context.process()), std::move(down));
  kill_children(context);
}

void Supervisor::restart(Context& context, const std::string& reason) {
  context.log(Severity::info, fmt::format("{} restarts: {}", context.self().path(), reason));
  state_.set_backoff(0);
  msg::ChildrenDown down;
  down.set_reason(reason);
  down.set_back_in(state_.start_took());
  context.send(node(context.process()), std::move(down));
  kill_children(context);
}

// Records a failure, and returns the wait before the next start. There is no wait within max_restarts, and
// beyond that the wait doubles each time. Once a group backs off, it must run for a whole restart window to
// stop backing off.
Duration Supervisor::charge_failure(Time now) {
  const Duration window = recovery_.restart_window;
  auto& failures = *state_.mutable_failures();
  failures.erase(failures.begin(), std::ranges::lower_bound(failures, (now - window).count()));
  failures.Add(now.count());

  const Duration last_backoff(state_.backoff());
  const bool still_failing = last_backoff > Duration::zero() && now - Time(state_.started_at()) < window;
  Duration backoff = Duration::zero();
  if (still_failing || failures.size() > recovery_.max_restarts) {
    backoff = std::min<Duration>(still_failing ? 2 * last_backoff : first_backoff, recovery_.max_backoff);
  }
  state_.set_backoff(backoff.count());
  return backoff;
}

void Supervisor::kill_children(Context& context) {
  state_.set_stage(State::KILLING);
  context.set_alarm(std::nullopt);
  for (const auto& child : state_.children()) {
    if (!child.alive()) continue;
    context.send(process_edge(context.process()), msg::about<msg::KillProcess>(child.member().process()));
  }
  continue_once_reaped(context);
}

void Supervisor::continue_once_reaped(Context& context) {
  if (std::ranges::any_of(state_.children(), &State::Child::alive)) return;
  context.send(node(context.process()), msg::ChildrenGone());
  if (state_.stopping()) {
    state_.set_stage(State::STOPPED);
    context.send(node(context.process()), msg::Stopped());
  } else if (state_.is_on_standby()) {
    state_.set_stage(State::STOPPED);
    if (context.self().path() != coordinator_name) context.send(node(context.process()), msg::Retired());
  } else if (state_.backoff() > 0) {
    state_.set_stage(State::BACKING_OFF);
    context.set_alarm(context.now() + Duration(state_.backoff()));
  } else {
    start_children(context);
  }
}

std::optional<int> Supervisor::index_of(const msg::Process& process) const {
  for (int index = 0; index < state_.children_size(); ++index) {
    if (state_.children(index).member().process() == process) return index;
  }
  return std::nullopt;
}

const char* Supervisor::stage_name() const {
  if (state_.stopping()) return "stopping";
  if (state_.is_on_standby()) return "standby";
  if (state_.stage() == State::RUNNING) return "running";
  if (state_.stage() == State::BACKING_OFF) return "backing off";
  return is_starting() && state_.counter() == 1 ? "starting" : "restarting";
}

msg::Summary Supervisor::summary() const {
  const bool running = state_.stage() == State::RUNNING;
  msg::Summary summary;
  summary.set_state(stage_name());
  if (!state_.reason().empty()) summary.set_detail("last failure: " + state_.reason());
  msg::SupervisorVitals& vitals = *summary.mutable_vitals()->mutable_supervisor();
  *vitals.mutable_failures() = state_.failures();
  vitals.set_reason(state_.reason());
  vitals.set_restarts(std::max<std::int64_t>(state_.counter(), 1) - 1);
  if (state_.is_on_standby()) return summary;
  if (!running) summary.add_problems(fmt::format("is {}", stage_name()));
  for (int index = 0; index < state_.children_size(); ++index) {
    for (const std::string& path : specs_[index].actors) {
      msg::Child& child = *summary.add_children();
      *child.mutable_address()->mutable_process() = state_.children(index).member().process();
      child.mutable_address()->set_path(path);
      child.set_pid(state_.children(index).pid());
      child.set_restarts(static_cast<int>(state_.counter()) - 1);
      if (!running) child.set_state(stage_name());
    }
  }
  return summary;
}

}  // namespace baton::actors
