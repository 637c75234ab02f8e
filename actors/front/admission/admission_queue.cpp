#include "actors/front/admission/admission_queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "actors/front/admission/gate_limits.hpp"
#include "actors/front/admission/limits.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

// How often the forecast is checked against those who wait.
constexpr Duration sweep_interval = std::chrono::milliseconds(200);

// Resumed requests first, then by priority, then by age.
bool goes_before(const msg::Enqueue& left, const msg::Enqueue& right) {
  return std::tuple(right.resumed(), right.priority(), left.attempt().request()) <
         std::tuple(left.resumed(), left.priority(), right.attempt().request());
}

void send_refusal(Context& context, const msg::Attempt& attempt, const msg::Ending& ending) {
  auto refused = msg::about<msg::Refused>(attempt);
  *refused.mutable_ending() = ending;
  context.send(room(context.process(), msg::request_of(attempt)), std::move(refused));
}

msg::GroupDown as_planned(const msg::Group& group) {
  msg::GroupDown down;
  *down.mutable_group() = group;
  down.set_reason("it was asked to");
  down.set_is_planned(true);
  return down;
}

bool uses(const msg::AdmissionState::Grant& grant, const msg::Group& group) {
  return std::ranges::count(grant.groups(), group.shape().name()) > 0;
}

bool fits(const msg::AdmissionState::Grant& grant, RequestLimits limits) {
  return limits.prompt_tokens > 0 && grant.total_tokens() <= limits.total_tokens;
}

Need need_of(const msg::AdmissionState::Waiting& entry) {
  return actors::need_of(entry.request(),
                         {.cached_tokens = entry.cached_tokens(), .shared_pages = entry.shared_pages()});
}

void join(QueueAhead& ahead, const msg::AdmissionState::Waiting& entry) {
  ahead.add(need_of(entry), entry.request().resumed());
}

msg::SequenceLoad expected_load(const Option& option, bool prefills_there) {
  msg::SequenceLoad load;
  load.set_prompt_left(prefills_there ? option.need.prefill_tokens() : 0);
  load.set_output_left(option.need.max_new_tokens);
  load.set_runs_to_limit(option.need.runs_to_limit);
  load.set_pages(option.pages());
  return load;
}

// A group that is down counts, since the request can wait for its restart.
std::optional<msg::Ending> refusal_by_needs(const Capabilities& needs, const GroupRegistry& registry) {
  if (needs.empty() || !registry.can_serve()) return std::nullopt;
  for (const msg::GroupShape& group : registry.known_shapes()) {
    if (group.role() != msg::ROLE_PREFILL && has_all(group, needs)) return std::nullopt;
  }
  const std::string reason = fmt::format(
      "the request needs {}, which no group that decodes has: they run another version than the first node",
      fmt::join(needs, " and "));
  return make_ending(msg::CAUSE_UNAVAILABLE, reason, retry_after({}));
}

}  // namespace

AdmissionQueue::AdmissionQueue(const std::vector<msg::GroupShape>& groups, const config::Admission& limits,
                               Duration max_pause)
    : limits_(limits), max_pause_(max_pause), registry_(groups), gate_limits_(gate_limits_of(registry_)) {}

void AdmissionQueue::on(Context& context, const msg::Start&) {
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Enqueue& request) {
  Entry entry = entry_for(request);
  if (waiting_.empty()) note_bottleneck(request);
  if (const auto refusal = refusal_on_arrival(entry, context.now())) {
    if (refusal->cause() == msg::CAUSE_OVERLOADED) keep_shedding(context.now());
    send_refusal(context, request.attempt(), *refusal);
  } else {
    waiting_.insert(std::ranges::upper_bound(waiting_, request, goes_before, &Entry::request),
                    std::move(entry));
    release(context);
    if (limits_.enabled) refuse_overflow(context);
  }
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Withdraw& withdraw) {
  constexpr double weight = 1.0 / 16;
  if (withdraw.has_answer_tokens()) typical_answer_ += weight * (withdraw.answer_tokens() - typical_answer_);
  // Whatever the forecast says, clients that give up show that the queue is too long.
  if (Duration(withdraw.gave_up_after()) > QueueAhead::short_wait(limits_)) {
    clients_leave_until_ = context.now() + limits_.max_wait;
    keep_shedding(context.now());
  }

  std::erase_if(waiting_,
                [&](const Entry& entry) { return entry.request().attempt() == withdraw.attempt(); });
  grants_.erase(withdraw.attempt());
  registry_.withdraw(withdraw.attempt());
  on(context, msg::about<msg::Cleared>(withdraw.attempt()));
}

void AdmissionQueue::on(Context& context, const msg::Cleared& cleared) {
  if (suspect_ == cleared.attempt()) suspect_.reset();
  release(context);
  if (gate_.has_refusal()) publish(context);
}

void AdmissionQueue::on(Context& context, const msg::GroupUp& up) {
  registry_.note_up(up.group());
  gate_limits_ = gate_limits_of(registry_);
  publish(context);
}

// This runs at every step of every group. More room cannot close the gate, so an open one is left alone.
void AdmissionQueue::on(Context& context, const msg::GroupLoad& load) {
  if (!registry_.note_load(load)) return;
  caches_.note_load(load);
  release(context);
  if (gate_.has_refusal() || !gate_.serving()) publish(context);
}

void AdmissionQueue::on(Context& context, const msg::GroupDown& down) {
  drop_group(context, down);
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::GroupLeaving& leaving) {
  registry_.note_leaving(leaving.leader(), context.now() + Duration(leaving.within()));
  gate_limits_ = gate_limits_of(registry_);
  vacate_the_leaving(context);
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Settings& settings) {
  limits_ = to_config(settings.limits());
  registry_.set_drained(settings);
  gate_limits_ = gate_limits_of(registry_);
  for (const std::string& node : settings.drained_nodes()) {
    for (const msg::Group& group : registry_.groups_on(node)) move_requests_off(context, group);
  }
  release(context);
  if (limits_.enabled) refuse_overflow(context);
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Alarm&) {
  sweeping_ = false;
  if (!waiting_.empty()) note_bottleneck(waiting_.front().request());
  if (!registry_.can_serve()) {
    refuse_the_stranded(context);
  } else if (limits_.enabled) {
    refuse_the_late(context);
    release(context);
  }
  vacate_the_leaving(context);
  publish(context);
}

AdmissionQueue::Entry AdmissionQueue::entry_for(const msg::Enqueue& request) const {
  const std::vector<Capacity> groups = registry_.capacities();
  const Reuse reuse = best_reuse(request, options_for(request, groups, caches_, grants_), waiting_);
  Entry entry;
  *entry.mutable_request() = request;
  entry.set_cached_tokens(reuse.cached_tokens);
  entry.set_shared_pages(reuse.shared_pages);
  return entry;
}

// In order, except that a request may pass one which cannot use what it takes. Nobody passes a request that
// waits for pages, or a large one would never get them.
void AdmissionQueue::release(Context& context) {
  if (waiting_.empty() || !registry_.can_serve()) return;
  std::vector<Capacity> groups = registry_.capacities();
  int longest_that_may_pass = std::numeric_limits<int>::max();
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const msg::Enqueue& request = entry->request();
    const int prefill_tokens = need_of(*entry).prefill_tokens();
    if (prefill_tokens > longest_that_may_pass || (request.suspect() && suspect_)) {
      ++entry;
      continue;
    }
    const auto outcome = select_groups(options_for(request, groups, caches_, grants_),
                                       constraints_of(request, context.now()), request.needs());
    if (const auto* selection = std::get_if<Selection>(&outcome)) {
      admit(context, request, *selection);
      groups = registry_.capacities();
      entry = waiting_.erase(entry);
      continue;
    }
    if (std::get<Obstacle>(outcome) == Obstacle::no_capacity) return;
    if (std::get<Obstacle>(outcome) == Obstacle::busy) longest_that_may_pass = prefill_tokens / much_longer;
    ++entry;
  }
}

// A request may spend half of max_wait on waiting for the group that has its prefix.
Constraints AdmissionQueue::constraints_of(const msg::Enqueue& request, Time now) const {
  const Duration longest = limits_.max_wait;
  const Duration left = request.has_start_by() ? std::min(Time(request.start_by()) - now, longest) : longest;
  return {request.avoids_handoff() ? 0 : registry_.largest_prefill_pool(), in_seconds(left - longest / 2)};
}

void AdmissionQueue::admit(Context& context, const msg::Enqueue& request, const Selection& selection) {
  const msg::Attempt& attempt = request.attempt();
  auto& grant = grants_[attempt] = msg::about<msg::AdmissionState::Grant>(attempt);
  grant.set_keys(request.keys());
  grant.set_total_tokens(request.prompt_tokens() + request.max_new_tokens());
  const auto promise = [&](const Option& option, bool prefills_there) {
    grant.add_groups(option.group->shape().name());
    registry_.promise(option.group->shape().name(), attempt, expected_load(option, prefills_there));
    return *option.group->group;
  };
  auto admitted = msg::about<msg::Admitted>(attempt);
  admitted.set_cached_tokens(selection.prefill.need.reuse.cached_tokens);
  *admitted.mutable_prefill() = promise(selection.prefill, true);
  if (selection.decode) *admitted.mutable_decode() = promise(*selection.decode, false);
  if (request.suspect()) suspect_ = attempt;
  context.send(room(context.process(), msg::request_of(attempt)), std::move(admitted));
}

AdmissionQueue::Waiting::iterator AdmissionQueue::refuse(Context& context, Waiting::iterator entry,
                                                         const msg::Ending& ending) {
  if (ending.cause() == msg::CAUSE_OVERLOADED) keep_shedding(context.now());
  send_refusal(context, entry->request().attempt(), ending);
  return waiting_.erase(entry);
}

// Those at the back go: the newcomer, unless it has a higher priority.
void AdmissionQueue::refuse_overflow(Context& context) {
  if (waiting_.empty()) return;
  QueueAhead ahead = empty_queue(context.now());
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    if (const auto refusal =
            entry->request().resumed() ? std::nullopt : ahead.refusal_by_size(need_of(*entry))) {
      entry = refuse(context, entry, *refusal);
    } else {
      join(ahead, *entry++);
    }
  }
}

// Whoever can no longer start in time hears so now, and not when the time is up.
void AdmissionQueue::refuse_the_late(Context& context) {
  QueueAhead ahead = empty_queue(context.now());
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const msg::Enqueue& request = entry->request();
    const Duration late_by = context.now() + ahead.wait_for(need_of(*entry)) - Time(request.start_by());
    const bool is_nearly_due =
        request.has_start_by() && context.now() + 2 * sweep_interval >= Time(request.start_by());
    if (is_nearly_due && is_too_large(*entry)) {
      const std::string reason = "no other group can hold the request, and " + registry_.what_is_down();
      entry = refuse(context, entry, make_ending(msg::CAUSE_UNAVAILABLE, reason, retry_after({})));
    } else if (!request.resumed() && request.has_start_by() && late_by > Duration::zero()) {
      const char* reason = "the request could not have started within max_wait";
      entry = refuse(context, entry, make_ending(msg::CAUSE_OVERLOADED, reason, retry_after(late_by)));
    } else {
      join(ahead, *entry++);
    }
  }
}

// A sweep early, so that the client hears 503 from here and not 429 from its room.
void AdmissionQueue::refuse_the_stranded(Context& context) {
  const Time now = context.now();
  const bool paused_too_long = now - *unserved_since_ >= max_pause_;
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const msg::Enqueue& request = entry->request();
    const bool out_of_time =
        request.has_start_by() && unavailable_until(Time(request.start_by()) - sweep_interval, now);
    entry = paused_too_long || out_of_time ? refuse(context, entry, unavailable(now)) : entry + 1;
  }
}

// Tells the gateway of any change, and sweeps for as long as time alone can bring one.
void AdmissionQueue::publish(Context& context) {
  const Time now = context.now();
  unserved_since_ = registry_.can_serve() ? std::nullopt : std::optional(unserved_since_.value_or(now));
  msg::Gate current = gate(now);
  if (current.SerializeAsString() != gate_.SerializeAsString()) {
    gate_ = std::move(current);
    context.send(gateway(context.process()), gate_);
  }
  // Refusals at the gate never get here, so a closed gate stands for them.
  if (gate_.serving() && gate_.has_refusal()) keep_shedding(now);
  if (!sweeping_ && (!waiting_.empty() || gate_.has_refusal() || !registry_.leaving().empty())) {
    sweeping_ = true;
    context.set_alarm(now + sweep_interval);
  }
}

// Rooms hear of it from here, so that the news cannot overtake the Admitted that names the group.
void AdmissionQueue::drop_group(Context& context, const msg::GroupDown& down) {
  const std::string& name = down.group().shape().name();
  for (const auto& [attempt, grant] : grants_) {
    if (registry_.is_up(name) && uses(grant, down.group()))
      context.send(room(context.process(), msg::request_of(attempt)), down);
  }
  registry_.note_down(down, context.now());
  caches_.forget(name);
  gate_limits_ = gate_limits_of(registry_);
}

// They go together, since a request needs both its prefill and its decode. If the rest cannot serve, that is
// once the cluster is idle.
void AdmissionQueue::vacate_the_leaving(Context& context) {
  const std::vector<msg::Group> leaving = registry_.leaving();
  const bool are_needed =
      std::ranges::any_of(leaving, [this](const msg::Group& group) { return is_needed(group); });
  for (const msg::Group& group : leaving) {
    if (are_needed && !registry_.must_leave(group.shape().name(), context.now())) {
      move_requests_off(context, group);
      continue;
    }
    drop_group(context, as_planned(group));
    registry_.note_vacated(group.shape().name());
    context.send(keeper_of(rank_0_of(group), context.process()),
                 msg::about_group<msg::GroupVacated>(rank_0_of(group)));
  }
}

// Those that have nowhere to go finish there.
void AdmissionQueue::move_requests_off(Context& context, const msg::Group& group) const {
  const RequestLimits elsewhere = request_limits(registry_.staying_shapes());
  for (const auto& [attempt, grant] : grants_) {
    if (uses(grant, group) && fits(grant, elsewhere))
      context.send(room(context.process(), msg::request_of(attempt)), as_planned(group));
  }
}

bool AdmissionQueue::is_needed(const msg::Group& group) const {
  const RequestLimits elsewhere = request_limits(registry_.staying_shapes());
  if (elsewhere.prompt_tokens <= 0) return !grants_.empty();
  return std::ranges::any_of(grants_, [&](const auto& entry) {
    return uses(entry.second, group) && !fits(entry.second, elsewhere);
  });
}

bool AdmissionQueue::is_too_large(const Entry& entry) const {
  return entry.request().prompt_tokens() + entry.request().max_new_tokens() >
             gate_limits_.usual_total_tokens() &&
         gate_limits_.usual_total_tokens() < gate_limits_.max_total_tokens();
}

void AdmissionQueue::note_bottleneck(const msg::Enqueue& request) {
  if (!registry_.can_serve()) return;
  const std::vector<Capacity> groups = registry_.capacities();
  bottleneck_ = bottleneck_of(options_for(request, groups, caches_, grants_)).value_or(bottleneck_);
}

// Clients stop leaving as soon as the line is short, so what they showed is believed until the overload is
// over.
void AdmissionQueue::keep_shedding(Time now) {
  shedding_until_ = now + QueueAhead::short_wait(limits_);
  if (now < clients_leave_until_) clients_leave_until_ = now + limits_.max_wait;
}

Pressure AdmissionQueue::pressure(Time now) const {
  if (now < clients_leave_until_) return Pressure::clients_leave;
  return now < shedding_until_ ? Pressure::shedding : Pressure::none;
}

QueueAhead AdmissionQueue::empty_queue(Time now) const {
  return {limits_, Forecast(registry_.capacities(), typical_answer_), pressure(now)};
}

QueueAhead AdmissionQueue::queue_ahead_of(const msg::Enqueue& request, Time now) const {
  QueueAhead ahead = empty_queue(now);
  for (const Entry& other : waiting_) {
    if (goes_before(other.request(), request)) join(ahead, other);
  }
  return ahead;
}

std::optional<msg::Ending> AdmissionQueue::refusal_on_arrival(const Entry& entry, Time now) const {
  if (entry.request().resumed()) return std::nullopt;
  if (auto refusal = unavailable_until(now + limits_.max_wait, now)) return refusal;
  if (auto refusal = refusal_by_needs(entry.request().needs(), registry_)) return refusal;
  if (!limits_.enabled) return std::nullopt;
  return queue_ahead_of(entry.request(), now).refusal_by_wait(need_of(entry));
}

std::optional<msg::Ending> AdmissionQueue::unavailable_until(Time time, Time now) const {
  if (std::max(registry_.serves_from(), now) <= time) return std::nullopt;
  return unavailable(now);
}

msg::Ending AdmissionQueue::unavailable(Time now) const {
  return make_ending(msg::CAUSE_UNAVAILABLE, registry_.what_is_down(),
                     retry_after(std::min<Duration>(registry_.serves_from() - now, std::chrono::minutes(1))));
}

msg::Gate AdmissionQueue::gate(Time now) const {
  msg::Gate gate = gate_limits_;
  gate.set_serving(registry_.can_serve());
  if (!gate.serving()) gate.set_reason(registry_.what_is_down());
  if (auto refusal = unavailable_until(now + limits_.max_wait, now)) {
    *gate.mutable_refusal() = std::move(*refusal);
  } else if (limits_.enabled && !waiting_.empty() && now < shedding_until_) {
    // Open until the first refusal, which has to reach the queue to start the shedding.
    msg::Enqueue newcomer;
    newcomer.mutable_attempt()->set_request(std::numeric_limits<std::uint64_t>::max());
    queue_ahead_of(newcomer, now).close_gate_if_long(gate);
  }
  return gate;
}

msg::AdmissionState AdmissionQueue::snapshot() const {
  msg::AdmissionState state;
  state.mutable_waiting()->Assign(waiting_.begin(), waiting_.end());
  for (const auto& [attempt, grant] : grants_) *state.add_grants() = grant;
  *state.mutable_caches() = caches_.snapshot();
  *state.mutable_registry() = registry_.snapshot();
  *state.mutable_gate() = gate_;
  state.set_shedding_until(shedding_until_.count());
  state.set_clients_leave_until(clients_leave_until_.count());
  state.set_typical_answer(typical_answer_);
  if (unserved_since_) state.set_unserved_since(unserved_since_->count());
  state.set_sweeping(sweeping_);
  *state.mutable_limits() = to_message(limits_);
  state.set_bottleneck(bottleneck_);
  if (suspect_) *state.mutable_suspect() = *suspect_;
  return state;
}

void AdmissionQueue::restore(const msg::AdmissionState& state) {
  waiting_.assign(state.waiting().begin(), state.waiting().end());
  for (const auto& grant : state.grants()) grants_[grant.attempt()] = grant;
  caches_.restore(state.caches());
  registry_.restore(state.registry());
  gate_limits_ = gate_limits_of(registry_);
  gate_ = state.gate();
  shedding_until_ = Time(state.shedding_until());
  clients_leave_until_ = Time(state.clients_leave_until());
  typical_answer_ = state.typical_answer();
  if (state.has_unserved_since()) unserved_since_ = Time(state.unserved_since());
  sweeping_ = state.sweeping();
  limits_ = to_config(state.limits());
  bottleneck_ = state.bottleneck();
  if (state.has_suspect()) suspect_ = state.suspect();
}

msg::Summary AdmissionQueue::summary() const {
  msg::Summary summary;
  summary.set_state("running");
  summary.set_detail(fmt::format("{} waiting, {} admitted", waiting_.size(), grants_.size()));
  summary.mutable_vitals()->mutable_queue()->set_bottleneck(bottleneck_);
  summary.mutable_vitals()->mutable_queue()->set_serving(registry_.can_serve());
  summary.mutable_vitals()->mutable_queue()->set_too_large(static_cast<int>(
      std::ranges::count_if(waiting_, [this](const Entry& entry) { return is_too_large(entry); })));
  for (const Entry& entry : waiting_) summary.add_requests(entry.request().attempt().request());
  for (const auto& [attempt, grant] : grants_) summary.add_requests(attempt.request());
  return summary;
}

}  // namespace baton::actors
