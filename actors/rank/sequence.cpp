#include "actors/rank/sequence.hpp"

namespace baton::actors {

void Sequence::tell_pages(int pages, google::protobuf::RepeatedField<std::int32_t>& told) {
  for (; pages_told < pages; ++pages_told) told.Add(static_cast<std::int32_t>(lease.pages()[pages_told]));
}

msg::SequenceState Sequence::snapshot() const {
  msg::SequenceState state;
  for (const PageId page : lease.pages()) state.add_pages(static_cast<std::int32_t>(page));
  state.set_stage(stage);
  state.set_priority(priority);
  state.set_prompt_tokens(prompt_tokens);
  state.set_planned(planned);
  state.set_end(end);
  state.set_tokens_left(tokens_left);
  state.set_runs_to_limit(runs_to_limit);
  state.set_is_source(is_source);
  state.set_has_started(has_started);
  state.set_pages_told(pages_told);
  state.set_confirmations(confirmations);
  state.set_ranks_stored(ranks_stored);
  state.set_keys(keys);
  state.set_published(published);
  state.set_saved(saved);
  state.set_gaps_at_save(gaps_at_save);
  state.set_hoped_for(hoped_for);
  *state.mutable_hits() = hits;
  state.set_reports_hits(reports_hits);
  if (order) *state.mutable_order() = *order;
  return state;
}

Sequence Sequence::restore(const msg::SequenceState& state, PageLease lease) {
  return {.lease = std::move(lease),
          .stage = state.stage(),
          .priority = state.priority(),
          .prompt_tokens = state.prompt_tokens(),
          .planned = state.planned(),
          .end = state.end(),
          .tokens_left = state.tokens_left(),
          .runs_to_limit = state.runs_to_limit(),
          .is_source = state.is_source(),
          .has_started = state.has_started(),
          .pages_told = state.pages_told(),
          .confirmations = state.confirmations(),
          .ranks_stored = state.ranks_stored(),
          .keys = state.keys(),
          .published = state.published(),
          .saved = state.saved(),
          .gaps_at_save = state.gaps_at_save(),
          .hoped_for = state.hoped_for(),
          .hits = state.hits(),
          .reports_hits = state.reports_hits(),
          .order = state.has_order() ? std::optional(state.order()) : std::nullopt};
}

}  // namespace baton::actors
