#include "actors/front/gateway/meter.hpp"

#include <fmt/format.h>

#include "actors/front/gateway/histogram.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

constexpr int history_seconds = 60;

double seconds_since(std::int64_t time, Time now) {
  return in_seconds(now - Time(time));
}

bool is_giving_up(msg::Cause cause) {
  return cause == msg::CAUSE_HANG_UP || cause == msg::CAUSE_DEADLINE;
}

}  // namespace

void Meter::note(const msg::Submit& submit, Time now) {
  Counts& total = counts(now);
  total.set_received(total.received() + 1);
  Request& request = live_[msg::RequestId{submit.request()}];
  request.set_number(submit.request());
  request.set_name(submit.name());
  request.set_client_id(submit.client_id());
  request.set_tenant(submit.tenant().name());
  tenants_.note_arrival(request.tenant(), now);
  request.set_streamed(submit.streamed());
  request.set_prompt_tokens(submit.prompt().count());
  request.set_arrived_at(now.count() - submit.age());
  request.set_stage(msg::STAGE_QUEUED);
  request.set_since(now.count());

  const msg::PageKeys keys = msg::keys_in(submit.keys());
  if (keys.empty()) return;
  request.set_landmarks(SeenPrefixes::landmarks_of(keys));
  request.set_seen_tokens(seen_.match(msg::reusable(keys, submit.prompt().count(), page_tokens_)) *
                          page_tokens_);
}

void Meter::note(const msg::TurnedAway& turned_away, Time now) {
  Counts& total = counts(now);
  total.set_received(total.received() + 1);
  tenants_.note_arrival(turned_away.tenant(), now);
  tenants_.note_ending(turned_away.tenant(), turned_away.cause(), turned_away.reason(), now);
  count_ending(turned_away.cause(), turned_away.shortage(), turned_away.reason(), now);
  if (is_giving_up(turned_away.cause()))
    count_give_up(in_seconds(Duration(turned_away.age())), stage_name(turned_away.stage()), now);
}

void Meter::note(const msg::GatewayLoad& load, Time now) {
  *vitals_.mutable_gateway() = load;
  vitals_.set_gateway_at(now.count());
}

void Meter::note(const msg::Progress& progress, Time now) {
  Request& request = live_.at(msg::RequestId{progress.request()});
  Counts& total = counts(now);
  if (progress.after_preemption()) total.set_preemptions(total.preemptions() + 1);
  if (progress.after_preemption()) tenants_.note_preemption(request.tenant(), now);
  if (progress.after_displacement()) total.set_displacements(total.displacements() + 1);
  if (progress.after_failure()) total.set_failovers(total.failovers() + 1);
  if (progress.lookup_cut_short()) total.set_lookups_cut_short(total.lookups_cut_short() + 1);
  if (progress.is_lent()) total.set_lent_prompts(total.lent_prompts() + 1);
  if (!progress.failed_handoff().empty()) {
    total.set_failed_handoffs(total.failed_handoffs() + 1);
    *vitals_.mutable_failed_handoff_groups() = progress.failed_handoff();
  }
  if (!progress.groups().empty()) note_admission(request, now);
  const bool was_aborted = request.stage() == msg::STAGE_HANDING_OFF && progress.groups().size() != 1;
  if (!was_aborted) finish_stage(request, now);
  request.set_stage(progress.stage());
  request.set_since(now.count());
  *request.mutable_groups() = progress.groups();
}

// The request is back in the queue. That is no progress, so its wait counts from its last progress.
void Meter::note_lost_room(msg::RequestId number, Time now) {
  Request& request = live_.at(number);
  if (!request.groups().empty()) counts(now).set_failovers(vitals_.counts().failovers() + 1);
  request.set_stage(msg::STAGE_QUEUED);
  request.set_since(std::max(request.since(), request.last_token_at()));
  request.clear_groups();
}

void Meter::note(const msg::Tokens& tokens, Time now) {
  for (int first = 0, end = 0; first < tokens.tokens_size(); first = end) {
    const std::uint64_t request = tokens.tokens(first).attempt().request();
    while (end < tokens.tokens_size() && tokens.tokens(end).attempt().request() == request) ++end;
    note_tokens(tokens.tokens(first), end - first, now);
  }
}

// Tokens that a request gets together share the time since its last token equally, as in SGLang. Otherwise
// most gaps of a stream whose drafts are accepted would count as zero.
void Meter::note_tokens(const msg::Token& first, int count, Time now) {
  Request& request = live_.at(msg::request_of(first.attempt()));
  Counts& total = counts(now);
  total.set_output_tokens(total.output_tokens() + count);
  for (int token = 0; token < count; ++token) tenants_.note_token(request.tenant(), now);
  int gaps = count;
  if (!request.has_last_token_at()) {
    note_first_token(request, first.hits(), now);
    request.set_last_token_at(now.count());
    gaps -= 1;
  }
  const double seconds = seconds_since(request.last_token_at(), now);
  for (int gap = 0; gap < gaps; ++gap) observe(*vitals_.mutable_inter_token(), seconds / gaps);
  request.set_last_token_at(now.count());
}

void Meter::note(const msg::Ended& ended, Time now) {
  const Request request = std::move(live_.extract(msg::RequestId{ended.request()}).mapped());
  const msg::Cause cause = ended.ending().cause();
  count_ending(cause, ended.ending().shortage(), ended.ending().reason(), now);
  tenants_.note_ending(request.tenant(), cause, ended.ending().reason(), now);
  if (!ended.overflowed_on().empty()) {
    Counts& total = counts(now);
    total.set_overflows(total.overflows() + 1);
    vitals_.set_overflowed_on(ended.overflowed_on());
  }
  if (request.has_last_token_at())
    observe(*vitals_.mutable_duration(), seconds_since(request.arrived_at(), now));
  const bool got_something = request.streamed() && request.has_last_token_at();
  if (got_something || !is_giving_up(cause)) return;
  const std::string groups =
      request.groups().empty() ? "" : fmt::format(" on {}", fmt::join(request.groups(), " and "));
  count_give_up(seconds_since(request.arrived_at(), now), stage_name(request.stage()) + groups, now);
}

Meter::Counts& Meter::counts(Time now) {
  auto& history = *vitals_.mutable_history();
  if (history.empty() || seconds_since(history.rbegin()->at(), now) >= 1) {
    if (history.size() == history_seconds) history.erase(history.begin());
    auto& earlier = *history.Add();
    earlier.set_at(now.count());
    *earlier.mutable_counts() = vitals_.counts();
  }
  return *vitals_.mutable_counts();
}

void Meter::finish_stage(const Request& request, Time now) {
  const double seconds = seconds_since(request.since(), now);
  Counts& total = counts(now);
  if (request.stage() == msg::STAGE_LOOKING_UP) {
    total.set_lookups(total.lookups() + 1);
    total.set_lookup_seconds(total.lookup_seconds() + seconds);
  } else if (request.stage() == msg::STAGE_HANDING_OFF) {
    total.set_handoffs(total.handoffs() + 1);
    total.set_handoff_seconds(total.handoff_seconds() + seconds);
    observe(*vitals_.mutable_handoff(), seconds);
    if (seconds >= slow_handoff_seconds) *vitals_.mutable_slow_handoff_groups() = request.groups();
  }
}

void Meter::note_admission(Request& request, Time now) {
  if (request.was_admitted()) return;
  request.set_was_admitted(true);
  observe(*vitals_.mutable_queue_wait(), seconds_since(request.arrived_at(), now));
}

// A token can overtake the room's news.
void Meter::note_first_token(Request& request, const msg::CacheHits& hits, Time now) {
  note_admission(request, now);
  const double seconds = seconds_since(request.arrived_at(), now);
  observe(*vitals_.mutable_first_token(), seconds);
  tenants_.note_first_token(request.tenant(), hits, seconds, now);
  Counts& total = counts(now);
  total.set_first_tokens(total.first_tokens() + 1);
  total.set_first_token_seconds(total.first_token_seconds() + seconds);
  total.set_prompt_tokens(total.prompt_tokens() + hits.prompt());
  total.set_device_tokens(total.device_tokens() + hits.device());
  total.set_host_tokens(total.host_tokens() + hits.host());
  total.set_storage_tokens(total.storage_tokens() + hits.storage());
  total.set_missed_tokens(total.missed_tokens() +
                          std::max(request.seen_tokens() - cached_tokens_in(hits), 0));
  seen_.add(msg::keys_in(request.landmarks()));
  request.clear_landmarks();
}

void Meter::count_ending(msg::Cause cause, msg::Shortage shortage, const std::string& reason, Time now) {
  vitals_.mutable_endings()->Resize(msg::Cause_ARRAYSIZE, 0);
  vitals_.set_endings(cause, vitals_.endings(cause) + 1);
  Counts& total = counts(now);
  if (cause == msg::CAUSE_OVERLOADED) total.set_refused(total.refused() + 1);
  if (cause == msg::CAUSE_RATE_LIMITED) total.set_rate_limited(total.rate_limited() + 1);
  if (cause == msg::CAUSE_SLOW_READER) total.set_slow_readers(total.slow_readers() + 1);
  if (shortage == msg::SHORTAGE_GATEWAY) {
    total.set_refused_by_gateway(total.refused_by_gateway() + 1);
    vitals_.set_gateway_refusal(reason);
  } else if (shortage == msg::SHORTAGE_MEMORY) {
    total.set_refused_for_memory(total.refused_for_memory() + 1);
    vitals_.set_memory_refusal(reason);
  } else if (cause == msg::CAUSE_OVERLOADED) {
    vitals_.set_queue_refusal(reason);
  } else if (cause == msg::CAUSE_FAILED || cause == msg::CAUSE_UNAVAILABLE || cause == msg::CAUSE_SHUTDOWN) {
    total.set_unserved(total.unserved() + 1);
    vitals_.set_unserved_reason(reason);
  }
}

void Meter::count_give_up(double seconds, std::string place, Time now) {
  Counts& total = counts(now);
  total.set_gave_up(total.gave_up() + 1);
  if (seconds < late_give_up_seconds) return;
  total.set_gave_up_late(total.gave_up_late() + 1);
  vitals_.set_gave_up_in(std::move(place));
}

msg::RequestVitals Meter::vitals() const {
  msg::RequestVitals vitals = vitals_;
  for (const auto& [id, request] : live_) *vitals.add_live() = request;
  tenants_.save(vitals);
  return vitals;
}

msg::MeterState Meter::snapshot() const {
  msg::MeterState state;
  *state.mutable_vitals() = vitals();
  state.set_seen(seen_.snapshot());
  return state;
}

void Meter::restore(const msg::MeterState& state) {
  for (const Request& request : state.vitals().live()) live_[msg::RequestId{request.number()}] = request;
  vitals_ = state.vitals();
  tenants_.restore(vitals_);
  vitals_.clear_live();
  vitals_.clear_tenants();
  seen_.add(msg::keys_in(state.seen()));
}

}  // namespace baton::actors
