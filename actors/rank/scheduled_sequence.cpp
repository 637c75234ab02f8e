#include "actors/rank/scheduled_sequence.hpp"

namespace baton::actors {

void ScheduledSequence::skip(int tokens) {
  if (tokens > 0)
    checkpoints.remove_if([this](const HeldCheckpoint& held) { return held.position == planned; });
  planned += tokens;
}

void ScheduledSequence::tell_pages(int pages, PageNumbers& told) {
  for (; pages_told < pages; ++pages_told) told.Add(static_cast<std::int32_t>(lease.pages()[pages_told]));
}

msg::SequenceState ScheduledSequence::snapshot() const {
  msg::SequenceState kept;
  add_pages(lease.pages(), *kept.mutable_pages());
  add_pages(state.pages(), *kept.mutable_state_pages());
  kept.set_stage(stage);
  kept.set_priority(priority);
  kept.set_prompt_tokens(prompt_tokens);
  kept.set_planned(planned);
  kept.set_end(end);
  kept.set_tokens_left(tokens_left);
  kept.set_runs_to_limit(runs_to_limit);
  kept.set_is_source(is_source);
  kept.set_has_started(has_started);
  kept.set_pages_told(pages_told);
  kept.set_confirmations(confirmations);
  kept.set_ranks_stored(ranks_stored);
  kept.set_is_paused(is_paused);
  kept.set_is_held(is_held);
  kept.set_is_recheck(is_recheck);
  kept.set_tenant(tenant);
  kept.set_weight(weight);
  kept.set_is_due(is_due);
  kept.set_shared_pages(shared_pages);
  kept.set_max_token_gap(max_token_gap.count());
  if (awaits_decode_since) kept.set_awaits_decode_since(awaits_decode_since->count());
  kept.set_prefill_seconds(prefill_seconds);
  kept.set_keys(keys);
  kept.set_published(published);
  kept.set_saved(saved);
  kept.set_gaps_at_save(gaps_at_save);
  kept.set_hoped_for(hoped_for);
  *kept.mutable_hits() = hits;
  kept.set_reports_hits(reports_hits);
  if (order) *kept.mutable_order() = *order;
  kept.set_is_uncached(is_uncached);
  for (const HeldCheckpoint& held : checkpoints) {
    msg::SequenceState::Snapshot& each = *kept.add_checkpoints();
    add_pages(held.lease.pages(), *each.mutable_pages());
    each.set_position(held.position);
    each.set_is_new(held.is_new);
  }
  kept.mutable_branches()->Assign(branches.begin(), branches.end());
  kept.set_last_checkpoint(last_checkpoint);
  return kept;
}

void ScheduledSequence::list_leases(const msg::SequenceState& kept,
                                    std::vector<std::vector<PageId>>& leases) {
  const auto add = [&](const PageNumbers& numbers) {
    leases.emplace_back();
    for (const std::int32_t page : numbers) leases.back().push_back(PageId{page});
  };
  for (const auto& held : kept.checkpoints()) add(held.pages());
  add(kept.pages());
  add(kept.state_pages());
}

ScheduledSequence ScheduledSequence::restore(const msg::SequenceState& kept,
                                             std::vector<PageLease>::iterator& leases) {
  std::list<HeldCheckpoint> checkpoints;
  for (const auto& held : kept.checkpoints())
    checkpoints.push_back({std::move(*leases++), held.position(), held.is_new()});
  return {.lease = std::move(*leases++),
          .state = std::move(*leases++),
          .stage = kept.stage(),
          .priority = kept.priority(),
          .prompt_tokens = kept.prompt_tokens(),
          .planned = kept.planned(),
          .end = kept.end(),
          .tokens_left = kept.tokens_left(),
          .runs_to_limit = kept.runs_to_limit(),
          .is_source = kept.is_source(),
          .has_started = kept.has_started(),
          .pages_told = kept.pages_told(),
          .confirmations = kept.confirmations(),
          .ranks_stored = kept.ranks_stored(),
          .is_paused = kept.is_paused(),
          .is_held = kept.is_held(),
          .is_recheck = kept.is_recheck(),
          .tenant = kept.tenant(),
          .weight = kept.weight(),
          .is_due = kept.is_due(),
          .shared_pages = kept.shared_pages(),
          .max_token_gap = Duration(kept.max_token_gap()),
          .awaits_decode_since =
              kept.has_awaits_decode_since() ? std::optional(Time(kept.awaits_decode_since())) : std::nullopt,
          .prefill_seconds = kept.prefill_seconds(),
          .keys = kept.keys(),
          .published = kept.published(),
          .saved = kept.saved(),
          .gaps_at_save = kept.gaps_at_save(),
          .hoped_for = kept.hoped_for(),
          .hits = kept.hits(),
          .reports_hits = kept.reports_hits(),
          .order = kept.has_order() ? std::optional(kept.order()) : std::nullopt,
          .is_uncached = kept.is_uncached(),
          .checkpoints = std::move(checkpoints),
          .branches = {kept.branches().begin(), kept.branches().end()},
          .last_checkpoint = kept.last_checkpoint()};
}

}  // namespace baton::actors
