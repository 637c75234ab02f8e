#include "actors/front/admission/admission_queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "actors/front/admission/displacement.hpp"
#include "actors/front/admission/gate_limits.hpp"
#include "actors/front/admission/limits.hpp"
#include "actors/front/admission/rechecks.hpp"

namespace baton::actors {
namespace {

// Weighing one group for one request takes about a tenth of this. In a cluster of more than `few_groups`, the
// queue rests this long for each that it has weighed in vain, or it would do little else: every load that a
// group reports could let a request start.
constexpr std::chrono::nanoseconds rest_for_each_option(300);
constexpr std::size_t few_groups = 16;

msg::SequenceLoad expected_load(const Option& option, bool prefills_there) {
  msg::SequenceLoad load;
  load.set_prompt_left(prefills_there ? option.need.prefill_tokens() : 0);
  load.set_prompt_tokens(option.need.prompt_tokens);
  load.set_output_left(option.need.max_new_tokens);
  load.set_runs_to_limit(option.need.runs_to_limit);
  load.set_pages(option.pages());
  return load;
}

}  // namespace

AdmissionQueue::AdmissionQueue(const std::vector<msg::GroupShape>& groups, const config::Admission& limits,
                               Duration max_pause)
    : limits_(limits),
      registry_(groups),
      gate_limits_(gate_limits_of(registry_)),
      pressure_(limits_),
      refusals_(limits_, max_pause, registry_, pressure_, waiting_),
      draining_(registry_, caches_, grants_),
      shares_(limits_, registry_, bottleneck_, waiting_) {}

void AdmissionQueue::on(Context& context, const msg::Start&) {
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Enqueue& request) {
  if (request.has_recheck()) return start_recheck(context, request);
  const std::vector<Option> options = options_for(request, registry_, caches_, grants_);
  const Reuse reuse = best_reuse(request, options, waiting_);
  WaitingRequest entry;
  *entry.mutable_request() = request;
  entry.set_cached_tokens(reuse.cached_tokens);
  entry.set_shared_pages(reuse.shared_pages);
  entry.set_since(context.now().count());
  const double answer =
      expected_answer(request.max_new_tokens(), request.runs_to_limit(), refusals_.typical_answer());
  if (std::optional<msg::Ending> refusal = quotas_.claim(request, answer, context.now()))
    return turn_away(context, {{std::move(entry), std::move(*refusal)}});
  shares_.note_arrival(request, context.now());
  if (waiting_.empty() || shares_.is_on()) note_bottleneck(options, context.now());
  shares_.order(context.now(), &entry);
  if (std::optional<msg::Ending> refusal = refusals_.refusal_on_arrival(entry, context.now())) {
    turn_away(context, {{std::move(entry), std::move(*refusal)}});
  } else {
    waiting_.insert(std::ranges::upper_bound(waiting_, entry, goes_before), std::move(entry));
    release(context);
    turn_away(context, refusals_.take_overflow(context.now()));
  }
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Withdraw& withdraw) {
  shares_.catch_up(context.now());
  refusals_.note_withdrawal(withdraw);
  quotas_.settle(withdraw, context.now());
  pressure_.note_withdrawal(withdraw, context.now());
  const Grant* grant = grants_.find(withdraw.attempt());
  if (withdraw.has_handed_off()) {
    const auto& groups = grant->groups();
    cuts_.note_handoff(registry_.shape_of(groups[0]), registry_.shape_of(groups[1]), withdraw.handed_off(),
                       context.now());
  }
  std::erase_if(waiting_,
                [&](const WaitingRequest& entry) { return entry.request().attempt() == withdraw.attempt(); });
  if (grant != nullptr) {
    for (const int group : grant->accounts()) registry_.withdraw(group, withdraw.attempt());
  }
  grants_.erase(withdraw.attempt());
  if (withdraw.has_gave_up_after() && limits_.enabled && pressure_.patience(context.now()))
    turn_away(context, refusals_.take_late(context.now(), gate_limits_));
  on(context, msg::about<msg::Cleared>(withdraw.attempt()));
}

void AdmissionQueue::on(Context& context, const msg::Cleared& cleared) {
  if (suspect_ == cleared.attempt()) suspect_.reset();
  release(context);
  if (is_gate_closed()) publish(context);
}

void AdmissionQueue::on(Context& context, const msg::PauseDecode& pause) {
  grants_.set_paused(pause.attempt(), pause.is_paused());
  release(context);
}

// The gateway has refused a request by the gate.
void AdmissionQueue::on(Context& context, const msg::TurnedAway& turned_away) {
  shares_.note_refusal(turned_away.tenant(), context.now());
  const bool was_shedding = pressure_.is_shedding(context.now());
  pressure_.note_refusal(context.now());
  if (!was_shedding) publish(context);
}

void AdmissionQueue::on(Context& context, const msg::GroupUp& up) {
  cuts_.forget(up.group().shape().node());
  registry_.note_up(up.group());
  gate_limits_ = gate_limits_of(registry_);
  publish(context);
}

// This runs many times a second for every group. More capacity cannot close the gate, so an open one is left
// alone.
void AdmissionQueue::on(Context& context, const msg::GroupLoad& load) {
  const int group = registry_.index_of(load.group());
  if (!waiting_.empty() && context.now() >= next_release_at_) shares_.catch_up(context.now());
  if (!registry_.note_load(group, load)) return;
  caches_.note_load(group, load);
  release(context);
  if (is_gate_closed() || !gate_.serving()) publish(context);
}

void AdmissionQueue::on(Context& context, const msg::GroupDown& down) {
  draining_.drop_group(context, down);
  gate_limits_ = gate_limits_of(registry_);
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::GroupLeaving& leaving) {
  leaving.is_for_reload()
      ? registry_.note_reload(leaving)
      : registry_.note_leaving(leaving.leader(), context.now() + Duration(leaving.within()));
  draining_.vacate_leaving_groups(context);
  gate_limits_ = gate_limits_of(registry_);
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Settings& settings) {
  limits_ = to_config(settings.limits());
  registry_.set_drained(settings);
  gate_limits_ = gate_limits_of(registry_);
  draining_.drain_nodes(context, settings);
  release(context);
  turn_away(context, refusals_.take_overflow(context.now()));
  publish(context);
}

// No record says which pages a group has computed. They may have been handed off, saved and stored, so all
// go.
void AdmissionQueue::on(Context& context, const msg::Blame& blame) {
  const msg::Group* group = registry_.find(blame.group());
  msg::Blame verdict = blame;
  verdict.set_drains(group != nullptr && registry_.has_stand_in(group->shape()));
  msg::Settings settings = registry_.settings();
  if (group == nullptr || !add_blame(settings, verdict)) return;
  registry_.set_drained(settings);
  gate_limits_ = gate_limits_of(registry_);
  if (verdict.drains() && registry_.is_up(blame.group())) draining_.move_requests_off(context, *group);
  msg::FlushCache flush;
  flush.set_storage(true);
  context.send(router(context.process()), std::move(flush));
  context.send(node(context.process()), std::move(verdict));
  publish(context);
}

void AdmissionQueue::on(Context& context, const msg::Probe&) {
  context.send(supervisor_of(context.process()), msg::Heartbeat());
}

void AdmissionQueue::on(Context& context, const msg::Alarm&) {
  sweeping_ = false;
  if (!waiting_.empty())
    note_bottleneck(options_for(waiting_.front().request(), registry_, caches_, grants_), context.now());
  shares_.order(context.now());
  if (!registry_.can_serve()) {
    turn_away(context, refusals_.take_while_unavailable(context.now()));
  } else if (limits_.enabled) {
    turn_away(context, refusals_.take_late(context.now(), gate_limits_));
  }
  release(context);
  draining_.vacate_leaving_groups(context);
  gate_limits_ = gate_limits_of(registry_);
  publish(context);
}

// A recheck counts as paused, so it is preempted as soon as a request waits for what it holds.
void AdmissionQueue::start_recheck(Context& context, const msg::Enqueue& request) {
  auto place = place_recheck(request, registry_.capacities(), waiting_.empty());
  WaitingRequest entry;
  *entry.mutable_request() = request;
  if (const auto* option = std::get_if<Option>(&place)) return admit(context, entry, {*option});
  auto refused = msg::about<msg::Refused>(request.attempt());
  *refused.mutable_ending() = std::move(std::get<msg::Ending>(place));
  context.send(room(context.process(), msg::request_of(request.attempt())), std::move(refused));
}

// Admits requests in order. A request may pass an earlier one that could not use the same capacity, such as a
// short prompt passing a long one. None passes a request that waits for pages, or a large request would
// never get them.
void AdmissionQueue::release(Context& context) {
  if (waiting_.empty() || !registry_.can_serve() || context.now() < next_release_at_) return;
  const std::size_t groups = registry_.capacities().size();
  next_release_at_ = context.now();
  shares_.order(context.now());
  int longest_that_may_pass = std::numeric_limits<int>::max();
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const msg::Enqueue& request = entry->request();
    const int prefill_tokens = need_of(*entry).prefill_tokens();
    if (prefill_tokens > longest_that_may_pass || (request.suspect() && suspect_)) {
      ++entry;
      continue;
    }
    const std::vector<Option> options = options_of(*entry);
    const auto outcome = select_groups(options, constraints_of(request, context.now()), request.needs());
    if (const auto* selection = std::get_if<Selection>(&outcome)) {
      admit(context, *entry, *selection);
      entry = waiting_.erase(entry);
      continue;
    }
    if (groups > few_groups) next_release_at_ += std::chrono::ceil<Duration>(groups * rest_for_each_option);
    if (std::get<Obstacle>(outcome) == Obstacle::no_capacity) return make_capacity(context, *entry, options);
    if (std::get<Obstacle>(outcome) == Obstacle::busy) longest_that_may_pass = prefill_tokens / much_longer;
    ++entry;
  }
}

// A request may spend half of max_wait on waiting for the group that has its prefix.
Constraints AdmissionQueue::constraints_of(const msg::Enqueue& request, Time now) const {
  const Duration longest = limits_.max_wait;
  const Duration left = request.has_start_by() ? std::min(Time(request.start_by()) - now, longest) : longest;
  return {request.avoids_handoff() ? 0 : registry_.largest_prefill_pool(), in_seconds(left - longest / 2),
          pressure_.longest_pass(now), cuts_.avoided(now)};
}

std::vector<Option> AdmissionQueue::options_of(const WaitingRequest& entry) const {
  std::vector<Option> options = options_for(entry.request(), registry_, caches_, grants_);
  for (Option& option : options) option.need = with_standing(option.need, entry);
  return options;
}

void AdmissionQueue::admit(Context& context, const WaitingRequest& entry, const Selection& selection,
                           Duration max_token_gap) {
  const msg::Enqueue& request = entry.request();
  shares_.charge(request, selection.prefill.need);
  const msg::Attempt& attempt = request.attempt();
  auto grant = msg::about<Grant>(attempt);
  grant.set_is_recheck(request.has_recheck());
  grant.set_is_paused(request.has_recheck());
  grant.set_keys(request.keys());
  grant.set_total_tokens(request.prompt_tokens() + request.max_new_tokens());
  if (request.has_tenant()) {
    grant.set_priority(request.priority());
    grant.set_is_resumed(request.resumed());
  }
  const auto promise = [&](const Option& option, bool prefills_there) {
    grant.add_groups(option.group->shape().name());
    grant.add_accounts(option.group->index);
    msg::SequenceLoad load = expected_load(option, prefills_there && !request.has_recheck());
    load.set_is_paused(request.has_recheck());
    load.set_tenant(tenant_of(entry));
    load.set_is_due(entry.is_due());
    registry_.promise(option.group->index, attempt, load);
    return *option.group->group;
  };
  auto admitted = msg::about<msg::Admitted>(attempt);
  admitted.set_cached_tokens(selection.prefill.need.reuse.cached_tokens);
  *admitted.mutable_prefill() = promise(selection.prefill, true);
  admitted.set_max_token_gap(max_token_gap.count());
  admitted.set_is_due(entry.is_due());
  if (selection.decode) {
    *admitted.mutable_decode() = promise(*selection.decode, false);
    cuts_.note_admission(admitted.prefill().shape(), admitted.decode().shape(), context.now());
  }
  if (request.suspect()) suspect_ = attempt;
  grants_.add(std::move(grant));
  context.send(room(context.process(), msg::request_of(attempt)), std::move(admitted));
}

// A request that a decode group takes counts as a refusal too: the queue had no time for it. An extra answer
// does not count, since it only gives way and comes again.
void AdmissionQueue::turn_away(Context& context, const std::vector<Refusal>& refusals) {
  for (const auto& [entry, ending] : refusals) {
    if (ending.cause() == msg::CAUSE_OVERLOADED && !entry.request().is_extra()) {
      pressure_.note_refusal(context.now());
      shares_.note_refusal(tenant_of(entry), context.now());
      if (!lend_ahead_of(context, entry) && lend_to(context, entry)) continue;
    }
    const msg::Attempt& attempt = entry.request().attempt();
    auto refused = msg::about<msg::Refused>(attempt);
    *refused.mutable_ending() = ending;
    quotas_.add_limits(entry.request(), context.now(), *refused.mutable_ending());
    context.send(room(context.process(), msg::request_of(attempt)), std::move(refused));
  }
}

// What decode lends is shared by weight too, and not by who is refused most often. So if it is the turn of
// another tenant that wants more than it gets, the last request of that tenant's line is lent instead.
bool AdmissionQueue::lend_ahead_of(Context& context, const WaitingRequest& refused) {
  if (!shares_.is_on() || bottleneck_ != msg::BOTTLENECK_PREFILL) return false;
  const auto next = std::ranges::find_if(waiting_, [&](const WaitingRequest& entry) {
    return shares_.wants_more(tenant_of(entry), context.now());
  });
  if (next == waiting_.end() || tenant_of(*next) == tenant_of(refused) || !goes_before(*next, refused))
    return false;
  const auto last = std::ranges::find(waiting_.rbegin(), waiting_.rend(), tenant_of(*next), tenant_of);
  const msg::Enqueue& request = last->request();
  if (request.resumed() || request.suspect() || request.is_extra() || !lend_to(context, *last)) return false;
  waiting_.erase(std::prev(last.base()));
  shares_.order(context.now());
  return true;
}

bool AdmissionQueue::lend_to(Context& context, const WaitingRequest& entry) {
  const Time now = context.now();
  const std::vector<Option> options = options_for(entry.request(), registry_, caches_, grants_);
  if (bottleneck_of(options, pressure_.longest_pass(now)) != msg::BOTTLENECK_PREFILL) return false;
  const std::optional<Option> lender =
      choose_lender(options, entry.request().needs(), refusals_.lending_terms(entry, now));
  if (!lender) return false;
  shares_.note_lending(now);
  admit(context, entry, {*lender}, limits_.max_token_gap);
  return true;
}

// Nothing is displaced for a request that the queue is too small to keep meanwhile. One that is not due
// first waits a little, in which short answers make room by themselves. Nor is anything displaced while the
// request waits for prefill, since a shorter prompt would pass it and take the slot.
void AdmissionQueue::make_capacity(Context& context, const WaitingRequest& entry,
                                   std::span<const Option> options) {
  const msg::Enqueue& request = entry.request();
  const bool may_wait =
      request.resumed() || !limits_.enabled ||
      (limits_.max_queued_requests > 0 && request.prompt_tokens() <= limits_.max_queued_tokens);
  const bool has_waited = context.now() - Time(entry.since()) >= std::min(sweep_interval, pressure_.moment());
  if (preempt_paused(context) || !may_wait || !(entry.is_due() || (entry.may_displace() && has_waited)))
    return;
  if (!entry.is_overdue() && waits_for_prefill(options, pressure_.longest_pass(context.now()))) return;
  for (const msg::Attempt& victim :
       choose_victims(entry, options, shares_, registry_.capacities(), grants_)) {
    grants_.set_displaced(victim);
    shares_.note_displacement(tenant_of(entry));
    auto preempted = msg::about<msg::Preempted>(victim);
    preempted.set_is_for_tenant(true);
    context.send(room(context.process(), msg::request_of(victim)), std::move(preempted));
  }
}

// A request whose client is not reading does not keep another from starting. False if there is none.
bool AdmissionQueue::preempt_paused(Context& context) {
  bool has_any = false;
  for (const auto& [attempt, grant] : grants_) {
    if (!grant.is_paused()) continue;
    has_any = true;
    grants_.set_paused(attempt, false);
    context.send(room(context.process(), msg::request_of(attempt)), msg::about<msg::Preempted>(attempt));
  }
  return has_any;
}

// Each tenant's gate takes a forecast of its own, so the queue rests for each. Gates are for the tenants that
// flood most, and so were refused last. The queue itself refuses the others.
void AdmissionQueue::gate_tenants(Time now) {
  constexpr std::size_t most_gates = 8;
  const Duration rest_for_each = std::chrono::microseconds(1000 + 20 * std::ssize(waiting_));
  if (now < next_gating_at_) return;
  next_gating_at_ = now;
  tenant_gates_.Clear();
  if (!limits_.enabled || !registry_.can_serve()) return;
  for (const msg::Tenant& tenant : shares_.last_refused(most_gates, now)) {
    next_gating_at_ += rest_for_each;
    WaitingRequest newcomer = newcomer_of(tenant);
    shares_.order(now, &newcomer);
    if (auto closed = refusals_.gate_for(newcomer, gate_limits_.max_prompt_tokens(), now))
      tenant_gates_.Add(std::move(*closed));
  }
}

// Tells the gateways of any change to the gate, and sweeps for as long as time alone can bring one.
void AdmissionQueue::publish(Context& context) {
  gate_tenants(context.now());
  msg::Gate current = gate_limits_;
  refusals_.update_gate(current, shares_.is_on(), context.now());
  *current.mutable_tenants() = tenant_gates_;
  if (current.SerializeAsString() != gate_.SerializeAsString()) {
    gate_ = std::move(current);
    context.send(router(context.process()), gate_);
  }
  const bool is_pressed = is_gate_closed() || pressure_.is_shedding(context.now());
  if (!sweeping_ && (!waiting_.empty() || is_pressed || registry_.is_any_leaving())) {
    sweeping_ = true;
    context.set_alarm(context.now() + sweep_interval);
  }
}

void AdmissionQueue::note_bottleneck(std::span<const Option> options, Time now) {
  if (registry_.can_serve())
    bottleneck_ = bottleneck_of(options, pressure_.longest_pass(now)).value_or(bottleneck_);
}

msg::AdmissionState AdmissionQueue::snapshot() const {
  msg::AdmissionState state;
  state.mutable_waiting()->Assign(waiting_.begin(), waiting_.end());
  for (const auto& [attempt, grant] : grants_) *state.add_grants() = grant;
  *state.mutable_caches() = caches_.snapshot();
  *state.mutable_registry() = registry_.snapshot();
  *state.mutable_gate() = gate_;
  pressure_.save(state);
  cuts_.save(state);
  refusals_.save(state);
  *state.mutable_shares() = shares_.snapshot();
  *state.mutable_quotas() = quotas_.snapshot();
  state.set_next_gating_at(next_gating_at_.count());
  state.set_sweeping(sweeping_);
  state.set_next_release_at(next_release_at_.count());
  *state.mutable_limits() = to_message(limits_);
  state.set_bottleneck(bottleneck_);
  if (suspect_) *state.mutable_suspect() = *suspect_;
  return state;
}

void AdmissionQueue::restore(const msg::AdmissionState& state) {
  waiting_.assign(state.waiting().begin(), state.waiting().end());
  for (const auto& grant : state.grants()) grants_.add(grant);
  caches_.restore(state.caches());
  registry_.restore(state.registry());
  gate_limits_ = gate_limits_of(registry_);
  gate_ = state.gate();
  pressure_.restore(state);
  cuts_.restore(state);
  refusals_.restore(state);
  shares_.restore(state.shares());
  quotas_.restore(state.quotas());
  tenant_gates_ = gate_.tenants();
  next_gating_at_ = Time(state.next_gating_at());
  sweeping_ = state.sweeping();
  next_release_at_ = Time(state.next_release_at());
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
  summary.mutable_vitals()->mutable_queue()->set_too_large(static_cast<int>(std::ranges::count_if(
      waiting_, [this](const WaitingRequest& entry) { return needs_absent_group(entry, gate_limits_); })));
  cuts_.report(*summary.mutable_vitals()->mutable_queue());
  shares_.report(*summary.mutable_vitals()->mutable_queue());
  std::set<std::uint64_t> rooms = quotas_.rooms();
  for (const WaitingRequest& entry : waiting_) rooms.insert(entry.request().attempt().request());
  for (const auto& [attempt, grant] : grants_) rooms.insert(attempt.request());
  summary.mutable_requests()->Assign(rooms.begin(), rooms.end());
  for (const auto& account : registry_.snapshot().accounts()) {
    for (const auto& promise : account.promises()) {
      if (grants_.find(promise.attempt()) == nullptr)
        summary.add_problems("has promised capacity to a request that has ended");
    }
  }
  return summary;
}

}  // namespace baton::actors
