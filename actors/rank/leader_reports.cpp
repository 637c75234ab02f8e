// What a leader says about its group: its load for the admission queue, and its vitals for the console.
#include <fmt/core.h>

#include "actors/rank/leader.hpp"
#include "actors/rank/lent_chunk.hpp"
#include "actors/rank/pace.hpp"
#include "actors/rank/throttle.hpp"

namespace baton::actors {
namespace {

void report_holdings(Scheduler& scheduler, msg::GroupLoad& load) {
  PagePool& pool = scheduler.pool();
  load.set_free_pages(pool.available());
  for (const msg::PageKey& key : pool.take_changed_keys()) {
    (pool.has(key) ? load.mutable_keys_cached() : load.mutable_keys_evicted())->append(msg::as_field(key));
  }
  for (const auto& [attempt, sequence] : scheduler.sequences()) {
    if (sequence.is_closing()) {
      if (!sequence.tenant.empty())
        load.set_closing_pages(load.closing_pages() + sequence.pages() - sequence.shared_pages);
      continue;
    }
    msg::SequenceLoad& entry = *load.add_sequences();
    entry.set_prompt_left(sequence.is_recheck ? 0 : sequence.work_left());
    entry.set_prompt_tokens(sequence.prompt_tokens);
    entry.set_is_decoding(sequence.decodes());
    entry.set_is_paused(sequence.is_paused || sequence.is_recheck);
    entry.set_output_left(sequence.tokens_left);
    entry.set_runs_to_limit(sequence.runs_to_limit);
    entry.set_pages(sequence.pages());
    if (sequence.tenant.empty()) continue;
    entry.set_tenant(sequence.tenant);
    entry.set_room(attempt.request());
    entry.set_shared_pages(sequence.shared_pages);
    entry.set_is_due(sequence.is_due);
  }
}

}  // namespace

void Leader::report(Context& context) {
  msg::GroupReport report = std::exchange(report_, {});
  msg::GroupLoad& load = *report.mutable_load();
  load.set_group(shape_.name());
  report_pace(pace_, load);
  report_holdings(scheduler_, load);
  *load.mutable_cost() = prefill_cost(scheduler_, cost_);
  for (const msg::RunStep& step : steps_) {
    if (prompt_tokens_in(step) == 0) continue;
    load.set_prompt_tokens_in_flight(load.prompt_tokens_in_flight() + prompt_tokens_in(step));
    load.set_seconds_in_flight(load.seconds_in_flight() + cost_.coefficients().seconds_for(work_of(step)));
  }
  reported_at_ = context.now();
  if (attached_) context.send(router(coordinator_), std::move(report));
}

msg::GroupVitals Leader::vitals() const {
  msg::GroupLoad load;
  report_pace(pace_, load);
  msg::GroupVitals vitals;
  vitals.set_prefills(shape_.role() != msg::ROLE_DECODE);
  vitals.set_decodes(shape_.role() != msg::ROLE_PREFILL);
  vitals.set_sequences(static_cast<int>(scheduler_.sequences().size()));
  vitals.set_max_sequences(shape_.max_sequences());
  vitals.set_cached_pages(scheduler_.pool().cached());
  vitals.set_page_tokens(shape_.page_tokens());
  vitals.set_tp(shape_.tp());
  vitals.set_chunk_tokens(shape_.chunk_tokens());
  vitals.set_numerics_id(shape_.numerics_id());
  *vitals.mutable_capabilities() = shape_.capabilities();
  vitals.set_prefill_rate(load.prefill_rate());
  vitals.set_step_seconds(load.step_seconds());
  vitals.set_tokens_per_step(load.tokens_per_step());
  drafting_.report(vitals);
  vitals.set_prefill_seconds(pace_.prefill_seconds());
  vitals.set_abandoned_prefill_seconds(pace_.abandoned_prefill_seconds());
  report_throttling(throttling_, vitals);
  return vitals;
}

msg::Summary Leader::summary() const {
  const PagePool& pool = scheduler_.pool();
  msg::Summary summary;
  summary.set_state("running");
  summary.set_detail(fmt::format("{} sequences, {} of {} pages, {} cached", scheduler_.sequences().size(),
                                 pool.leased(), pool.total(), pool.cached()));
  summary.set_leased_pages(pool.leased());
  *summary.mutable_vitals()->mutable_group() = vitals();
  summary.set_cache_copies(tiers_.link().transfers());
  summary.set_total_pages(pool.total());
  for (const auto& [attempt, sequence] : scheduler_.sequences()) {
    (sequence.is_closing() ? summary.mutable_closing() : summary.mutable_requests())->Add(attempt.request());
  }
  if (!attached_) summary.add_problems("is not attached to the front");
  return summary;
}

}  // namespace baton::actors
