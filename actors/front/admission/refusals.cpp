#include "actors/front/admission/refusals.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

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
      "the request needs {}, which no group that decodes has: they run another version than the gateway's "
      "node",
      fmt::join(needs, " and "));
  return make_ending(msg::CAUSE_UNAVAILABLE, reason, retry_after({}));
}

// Removes the requests, in order, for which `refusal_of` gives an ending.
template <class RefusalOf>
std::vector<Refusal> take_refused(WaitingRequests& waiting, const RefusalOf& refusal_of) {
  std::vector<Refusal> refused;
  for (auto entry = waiting.begin(); entry != waiting.end();) {
    if (std::optional<msg::Ending> ending = refusal_of(*entry)) {
      refused.push_back({std::move(*entry), std::move(*ending)});
      entry = waiting.erase(entry);
    } else {
      ++entry;
    }
  }
  return refused;
}

}  // namespace

WaitingRequest newcomer_of(const msg::Tenant& tenant) {
  WaitingRequest newcomer;
  msg::Enqueue& request = *newcomer.mutable_request();
  request.mutable_attempt()->set_request(std::numeric_limits<std::uint64_t>::max());
  request.set_prompt_tokens(1);
  request.set_max_new_tokens(1);
  if (!tenant.name().empty()) *request.mutable_tenant() = tenant;
  return newcomer;
}

std::optional<msg::Ending> Refusals::refusal_on_arrival(const WaitingRequest& entry, Time now) const {
  const msg::Enqueue& request = entry.request();
  if (request.resumed()) return std::nullopt;
  if (auto refusal = unavailable_until(now + limits_.max_wait, now)) return refusal;
  if (auto refusal = refusal_by_needs(request.needs(), registry_)) return refusal;
  if (!limits_.enabled) return std::nullopt;
  const std::vector<Capacity>& groups = registry_.capacities();
  return queue_ahead_of(entry, groups, now).refusal_by_wait(need_of(entry), allowed_wait(entry, now));
}

std::vector<Refusal> Refusals::take_overflow(Time now) {
  std::int64_t tokens = 0;
  for (const WaitingRequest& entry : waiting_) tokens += entry.request().prompt_tokens();
  const bool fits =
      std::ssize(waiting_) <= limits_.max_queued_requests && tokens <= limits_.max_queued_tokens;
  if (!limits_.enabled || fits) return {};
  const std::vector<Capacity>& groups = registry_.capacities();
  QueueAhead ahead = empty_queue(groups, now);
  return take_refused(waiting_, [&](const WaitingRequest& entry) {
    auto refusal = entry.request().resumed() ? std::nullopt : ahead.refusal_by_size(need_of(entry));
    if (!refusal) add_to(ahead, entry);
    return refusal;
  });
}

std::vector<Refusal> Refusals::take_late(Time now, const msg::Gate& gate_limits) {
  const std::vector<Capacity>& groups = registry_.capacities();
  QueueAhead ahead = empty_queue(groups, now);
  return take_refused(waiting_, [&](const WaitingRequest& entry) -> std::optional<msg::Ending> {
    const msg::Enqueue& request = entry.request();
    const bool is_nearly_due = request.has_start_by() && now + 2 * sweep_interval >= Time(request.start_by());
    if (is_nearly_due && needs_absent_group(entry, gate_limits)) {
      const std::string reason = "no other group can hold the request, and " + registry_.what_is_down();
      return make_ending(msg::CAUSE_UNAVAILABLE, reason, retry_after({}));
    }
    auto refusal = refusal_for_lateness(entry, ahead, now);
    if (!refusal) add_to(ahead, entry);
    return refusal;
  });
}

// It refuses one sweep early, so that the client gets 503 from here and not 429 from its room's timer.
std::vector<Refusal> Refusals::take_while_unavailable(Time now) {
  const bool paused_too_long = now - *unserved_since_ >= max_pause_;
  return take_refused(waiting_, [&](const WaitingRequest& entry) {
    const msg::Enqueue& request = entry.request();
    const bool out_of_time =
        request.has_start_by() && unavailable_until(Time(request.start_by()) - sweep_interval, now);
    return paused_too_long || out_of_time ? std::optional(unavailable(now)) : std::nullopt;
  });
}

void Refusals::note_withdrawal(const msg::Withdraw& withdraw) {
  constexpr double weight = 1.0 / 16;
  if (withdraw.has_answer_tokens()) typical_answer_ += weight * (withdraw.answer_tokens() - typical_answer_);
}

LendingTerms Refusals::lending_terms(const WaitingRequest& entry, Time now) const {
  const Duration wait = std::min(allowed_wait(entry, now), pressure_.short_wait());
  return {limits_.max_token_gap, wait, pressure_.patience(now) ? wait : 3 * pressure_.short_wait(),
          typical_answer_};
}

void Refusals::update_gate(msg::Gate& gate, bool has_tenants, Time now) {
  unserved_since_ = registry_.can_serve() ? std::nullopt : std::optional(unserved_since_.value_or(now));
  gate.set_serving(registry_.can_serve());
  if (!gate.serving()) gate.set_reason(registry_.what_is_down());
  if (auto refusal = unavailable_until(now + limits_.max_wait, now)) {
    *gate.mutable_refusal() = std::move(*refusal);
  } else if (limits_.enabled && pressure_.is_refusing(now) && !has_tenants) {
    if (auto closed = gate_for(newcomer_of({}), gate.max_prompt_tokens(), now)) {
      *gate.mutable_refusal() = closed->refusal();
      gate.set_refused_from(closed->refused_from());
    }
  }
  if (!limits_.enabled) return;
  // While the queue sheds, most of what waits to be tokenized will be refused, and should hear so soon.
  // That does not hold for every tenant.
  const bool is_shedding = pressure_.is_shedding(now) && !has_tenants;
  gate.set_tokenize_within((is_shedding ? pressure_.moment() : pressure_.long_wait()).count());
  gate.set_max_wait(Duration(limits_.max_wait).count());
  gate.set_compile_within(pressure_.long_wait().count());
}

void Refusals::save(msg::AdmissionState& state) const {
  state.set_typical_answer(typical_answer_);
  if (unserved_since_) state.set_unserved_since(unserved_since_->count());
}

void Refusals::restore(const msg::AdmissionState& state) {
  typical_answer_ = state.typical_answer();
  if (state.has_unserved_since()) unserved_since_ = Time(state.unserved_since());
}

std::optional<msg::Ending> Refusals::unavailable_until(Time time, Time now) const {
  if (std::max(registry_.serves_from(), now) <= time) return std::nullopt;
  return unavailable(now);
}

msg::Ending Refusals::unavailable(Time now) const {
  return make_ending(msg::CAUSE_UNAVAILABLE, registry_.what_is_down(),
                     retry_after(std::min<Duration>(registry_.serves_from() - now, std::chrono::minutes(1))));
}

// A request may have spent some of its max_wait already, in the gateway or on a lookup. Another tenant's
// flood does not shorten the wait of a request that is due.
Duration Refusals::allowed_wait(const WaitingRequest& entry, Time now) const {
  const msg::Enqueue& request = entry.request();
  const Duration allowed = entry.is_due() ? pressure_.long_wait() : pressure_.allowed_wait(now);
  if (!request.has_start_by()) return allowed;
  return std::min(allowed, (Time(request.start_by()) - now) * 4 / 5);
}

// Prefill is not spent on a client that has queued for long, and will probably have left before its first
// token.
std::optional<msg::Ending> Refusals::refusal_for_lateness(const WaitingRequest& entry,
                                                          const QueueAhead& ahead, Time now) const {
  const msg::Enqueue& request = entry.request();
  if (request.resumed() || !request.has_start_by()) return std::nullopt;
  const Time starts_at = now + ahead.wait_for(need_of(entry));
  if (const Duration late_by = starts_at - Time(request.start_by()); late_by > Duration::zero())
    return make_ending(msg::CAUSE_OVERLOADED, "the request could not have started within max_wait",
                       retry_after(late_by));
  if (entry.is_due()) return std::nullopt;
  const Time arrived_at = Time(request.start_by()) - limits_.max_wait;
  // The first requests of a flood filled the queue before any was refused. Later ones can take their places
  // with far less delay, so those at the back are told while they have lost little time.
  const bool is_new = now - arrived_at <= pressure_.short_wait();
  if (is_new && has_filled_quickly(now) && starts_at - arrived_at > 2 * pressure_.short_wait())
    return ahead.refusal_by_wait(need_of(entry), pressure_.short_wait());
  const std::optional<Duration> patience = pressure_.patience(now);
  if (!patience || is_new) return std::nullopt;
  if (starts_at + ahead.prefill_time(need_of(entry)) - arrived_at < *patience * 9 / 10) return std::nullopt;
  return make_ending(msg::CAUSE_OVERLOADED, "clients that wait as long as this request would are giving up",
                     retry_after(starts_at - now));
}

// A milder overload fills the queue so slowly that only a few requests at its back are still new.
bool Refusals::has_filled_quickly(Time now) const {
  const Time first_arrived_at = Time(waiting_.front().request().start_by()) - limits_.max_wait;
  return pressure_.is_flooded(now) && now - first_arrived_at <= 2 * pressure_.short_wait();
}

std::optional<msg::Gate::ForTenant> Refusals::gate_for(const WaitingRequest& newcomer, int max_prompt_tokens,
                                                       Time now) const {
  if (newcomer.is_due() || newcomer.may_displace()) return std::nullopt;
  const std::vector<Capacity>& groups = registry_.capacities();
  const QueueAhead ahead = queue_ahead_of(newcomer, groups, now);
  std::vector<Option> options;
  for (const Capacity& group : groups) options.push_back({&group});
  std::optional<msg::Gate::ForTenant> closed;
  for (auto tokens = static_cast<int>(std::bit_floor<unsigned>(max_prompt_tokens)); tokens > 0; tokens /= 2) {
    const Need need{.prompt_tokens = tokens, .max_new_tokens = 1};
    std::optional<msg::Ending> refusal = ahead.refusal_by_wait(need, pressure_.allowed_wait(now));
    // A request that can start at once needs no place in the queue.
    if (!refusal && !waiting_.empty()) refusal = ahead.refusal_by_size(need);
    for (Option& option : options) option.need = need;
    if (!refusal || choose_lender(options, {}, lending_terms(newcomer, now))) break;
    closed.emplace().set_tenant(tenant_of(newcomer));
    *closed->mutable_refusal() = std::move(*refusal);
    closed->set_refused_from(tokens);
  }
  return closed;
}

QueueAhead Refusals::empty_queue(std::span<const Capacity> groups, Time now) const {
  return {limits_, Forecast(groups, typical_answer_, pressure_.longest_pass(now))};
}

QueueAhead Refusals::queue_ahead_of(const WaitingRequest& entry, std::span<const Capacity> groups,
                                    Time now) const {
  QueueAhead ahead = empty_queue(groups, now);
  for (const WaitingRequest& other : waiting_) {
    if (goes_before(other, entry)) add_to(ahead, other);
  }
  return ahead;
}

}  // namespace baton::actors
