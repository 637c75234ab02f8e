#include "actors/front/admission/refusals.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

void add_to(QueueAhead& ahead, const WaitingRequest& entry) {
  ahead.add(need_of(entry), entry.request().resumed());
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

bool Refusals::refuse_on_arrival(Context& context, const WaitingRequest& entry) {
  const std::optional<msg::Ending> refusal = refusal_on_arrival(entry, context.now());
  if (refusal) send(context, entry, *refusal);
  return refusal.has_value();
}

void Refusals::refuse_overflow(Context& context) {
  if (!limits_.enabled || waiting_.empty()) return;
  QueueAhead ahead = empty_queue(context.now());
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    if (const auto refusal =
            entry->request().resumed() ? std::nullopt : ahead.refusal_by_size(need_of(*entry))) {
      entry = remove(context, entry, *refusal);
    } else {
      add_to(ahead, *entry++);
    }
  }
}

void Refusals::refuse_late(Context& context, const msg::Gate& gate_limits) {
  QueueAhead ahead = empty_queue(context.now());
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const msg::Enqueue& request = entry->request();
    const Duration late_by = context.now() + ahead.wait_for(need_of(*entry)) - Time(request.start_by());
    const bool is_nearly_due =
        request.has_start_by() && context.now() + 2 * sweep_interval >= Time(request.start_by());
    if (is_nearly_due && needs_absent_group(*entry, gate_limits)) {
      const std::string reason = "no other group can hold the request, and " + registry_.what_is_down();
      entry = remove(context, entry, make_ending(msg::CAUSE_UNAVAILABLE, reason, retry_after({})));
    } else if (!request.resumed() && request.has_start_by() && late_by > Duration::zero()) {
      const char* reason = "the request could not have started within max_wait";
      entry = remove(context, entry, make_ending(msg::CAUSE_OVERLOADED, reason, retry_after(late_by)));
    } else {
      add_to(ahead, *entry++);
    }
  }
}

// It refuses one sweep early, so that the client gets 503 from here and not 429 from its room's timer.
void Refusals::refuse_while_unavailable(Context& context) {
  const Time now = context.now();
  const bool paused_too_long = now - *unserved_since_ >= max_pause_;
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const msg::Enqueue& request = entry->request();
    const bool out_of_time =
        request.has_start_by() && unavailable_until(Time(request.start_by()) - sweep_interval, now);
    entry = paused_too_long || out_of_time ? remove(context, entry, unavailable(now)) : entry + 1;
  }
}

void Refusals::note_withdrawal(const msg::Withdraw& withdraw, Time now) {
  constexpr double weight = 1.0 / 16;
  if (withdraw.has_answer_tokens()) typical_answer_ += weight * (withdraw.answer_tokens() - typical_answer_);
  // Whatever the forecast says, clients that give up show that the queue is too long.
  if (Duration(withdraw.gave_up_after()) > QueueAhead::short_wait(limits_)) {
    clients_leave_until_ = now + limits_.max_wait;
    keep_shedding(now);
  }
}

void Refusals::update_gate(msg::Gate& gate, Time now) {
  unserved_since_ = registry_.can_serve() ? std::nullopt : std::optional(unserved_since_.value_or(now));
  gate.set_serving(registry_.can_serve());
  if (!gate.serving()) gate.set_reason(registry_.what_is_down());
  if (auto refusal = unavailable_until(now + limits_.max_wait, now)) {
    *gate.mutable_refusal() = std::move(*refusal);
  } else if (limits_.enabled && !waiting_.empty() && now < shedding_until_) {
    // The gate stays open until the first refusal, which has to happen here to start the shedding.
    msg::Enqueue newcomer;
    newcomer.mutable_attempt()->set_request(std::numeric_limits<std::uint64_t>::max());
    queue_ahead_of(newcomer, now).close_gate_if_long(gate);
  }
  // Requests that the gateway refuses never get here, so a closed gate counts as a refusal.
  if (gate.serving() && gate.has_refusal()) keep_shedding(now);
}

void Refusals::save(msg::AdmissionState& state) const {
  state.set_shedding_until(shedding_until_.count());
  state.set_clients_leave_until(clients_leave_until_.count());
  state.set_typical_answer(typical_answer_);
  if (unserved_since_) state.set_unserved_since(unserved_since_->count());
}

void Refusals::restore(const msg::AdmissionState& state) {
  shedding_until_ = Time(state.shedding_until());
  clients_leave_until_ = Time(state.clients_leave_until());
  typical_answer_ = state.typical_answer();
  if (state.has_unserved_since()) unserved_since_ = Time(state.unserved_since());
}

void Refusals::send(Context& context, const WaitingRequest& entry, const msg::Ending& ending) {
  if (ending.cause() == msg::CAUSE_OVERLOADED) keep_shedding(context.now());
  const msg::Attempt& attempt = entry.request().attempt();
  auto refused = msg::about<msg::Refused>(attempt);
  *refused.mutable_ending() = ending;
  context.send(room(context.process(), msg::request_of(attempt)), std::move(refused));
}

WaitingRequests::iterator Refusals::remove(Context& context, WaitingRequests::iterator entry,
                                           const msg::Ending& ending) {
  send(context, *entry, ending);
  return waiting_.erase(entry);
}

std::optional<msg::Ending> Refusals::refusal_on_arrival(const WaitingRequest& entry, Time now) const {
  if (entry.request().resumed()) return std::nullopt;
  if (auto refusal = unavailable_until(now + limits_.max_wait, now)) return refusal;
  if (auto refusal = refusal_by_needs(entry.request().needs(), registry_)) return refusal;
  if (!limits_.enabled) return std::nullopt;
  return queue_ahead_of(entry.request(), now).refusal_by_wait(need_of(entry));
}

std::optional<msg::Ending> Refusals::unavailable_until(Time time, Time now) const {
  if (std::max(registry_.serves_from(), now) <= time) return std::nullopt;
  return unavailable(now);
}

msg::Ending Refusals::unavailable(Time now) const {
  return make_ending(msg::CAUSE_UNAVAILABLE, registry_.what_is_down(),
                     retry_after(std::min<Duration>(registry_.serves_from() - now, std::chrono::minutes(1))));
}

QueueAhead Refusals::empty_queue(Time now) const {
  return {limits_, Forecast(registry_.capacities(), typical_answer_), pressure(now)};
}

QueueAhead Refusals::queue_ahead_of(const msg::Enqueue& request, Time now) const {
  QueueAhead ahead = empty_queue(now);
  for (const WaitingRequest& other : waiting_) {
    if (goes_before(other.request(), request)) add_to(ahead, other);
  }
  return ahead;
}

// Clients stop giving up as soon as the queue is short. If that ended the pressure, the queue would grow
// again, so the pressure lasts until the overload is over.
void Refusals::keep_shedding(Time now) {
  shedding_until_ = now + QueueAhead::short_wait(limits_);
  if (now < clients_leave_until_) clients_leave_until_ = now + limits_.max_wait;
}

Pressure Refusals::pressure(Time now) const {
  if (now < clients_leave_until_) return Pressure::clients_leave;
  return now < shedding_until_ ? Pressure::shedding : Pressure::none;
}

}  // namespace baton::actors
