#include "actors/rank/scheduler.hpp"

#include <algorithm>

#include "actors/rank/reservation.hpp"

namespace baton::actors {
namespace {

void add_row(msg::RunStep& step, const msg::Attempt& attempt, Sequence& sequence, int tokens) {
  msg::Row& row = *step.add_rows();
  *row.mutable_attempt() = attempt;
  row.set_first_position(sequence.planned);
  row.set_tokens(tokens);
  row.set_is_prompt(sequence.prefills());
  sequence.planned += tokens;
  row.set_draws(sequence.planned >= sequence.prompt_tokens);
  tell_new_pages(sequence, *row.mutable_new_pages());
}

}  // namespace

void tell_new_pages(Sequence& sequence, google::protobuf::RepeatedField<std::int32_t>& pages) {
  for (const PageId page : sequence.lease.pages().subspan(sequence.pages_told)) {
    pages.Add(static_cast<std::int32_t>(page));
  }
  sequence.pages_told = sequence.lease.size();
}

Scheduler::Scheduler(const msg::GroupShape& shape) : shape_(shape), pool_(shape.pages()) {}

Sequence* Scheduler::open(const msg::Job& job) {
  const auto is_open = [](const Entry& entry) { return !entry.second.is_closing(); };
  if (std::ranges::count_if(sequences_, is_open) >= shape_.max_sequences()) return nullptr;
  const int prompt_tokens = job.tokens().count();
  std::optional<PageLease> lease =
      pool_.try_lease(pages_at_start(shape_, prompt_tokens, job.max_new_tokens()));
  if (!lease) return nullptr;
  Sequence sequence{.lease = std::move(*lease),
                    .priority = job.priority(),
                    .prompt_tokens = prompt_tokens,
                    .end = prompt_tokens + job.max_new_tokens() - 1,
                    .tokens_left = job.max_new_tokens(),
                    .runs_to_limit = job.runs_to_limit()};
  return &sequences_.emplace(job.attempt(), std::move(sequence)).first->second;
}

Sequence* Scheduler::find(const msg::Attempt& attempt) {
  const auto found = sequences_.find(attempt);
  return found == sequences_.end() ? nullptr : &found->second;
}

std::optional<msg::Attempt> Scheduler::grow() {
  const std::vector<Entry*> ranked = by_rank();
  bool starved = false;
  bool pages_coming = false;
  for (Entry* entry : ranked) {
    Sequence& sequence = entry->second;
    if (sequence.decodes() && !has_page_for_next(sequence) && !sequence.lease.try_grow()) starved = true;
    if (sequence.is_closing()) pages_coming = true;
  }
  if (!starved || pages_coming) return std::nullopt;
  return ranked.back()->first;
}

std::optional<msg::RunStep> Scheduler::next_step() {
  msg::RunStep step;
  std::vector<Entry*> prompts;
  for (Entry* entry : by_rank()) {
    auto& [attempt, sequence] = *entry;
    if (sequence.prefills()) prompts.push_back(entry);
    if (sequence.decodes() && has_page_for_next(sequence)) add_row(step, attempt, sequence, 1);
  }
  if (!prompts.empty()) plan_prompts(step, std::move(prompts));
  if (step.rows().empty()) return std::nullopt;
  return step;
}

// The first in rank is sure of half the chunk, and the rest goes to the shortest. So a long prompt is not
// starved by short ones, and does not block them.
void Scheduler::plan_prompts(msg::RunStep& step, std::vector<Entry*> prompts) const {
  const Entry* first = prompts.front();
  const int assured = std::min(first->second.prompt_left(), (shape_.chunk_tokens() + 1) / 2);
  int unclaimed = shape_.chunk_tokens() - assured;
  std::ranges::stable_sort(prompts, {}, [](const Entry* entry) { return entry->second.prompt_left(); });
  for (Entry* entry : prompts) {
    const int own = entry == first ? assured : 0;
    const int extra = std::min(entry->second.prompt_left() - own, unclaimed);
    unclaimed -= extra;
    if (own + extra > 0) add_row(step, entry->first, entry->second, own + extra);
  }
}

// By priority, then by age.
std::vector<Scheduler::Entry*> Scheduler::by_rank() {
  std::vector<Entry*> ranked;
  ranked.reserve(sequences_.size());
  for (Entry& entry : sequences_) ranked.push_back(&entry);
  std::ranges::stable_sort(ranked, std::greater(), [](const Entry* entry) { return entry->second.priority; });
  return ranked;
}

bool Scheduler::has_page_for_next(const Sequence& sequence) const {
  return pages_for(shape_, sequence.planned + 1) <= sequence.lease.size();
}

void Scheduler::save(msg::LeaderState& state) const {
  for (const auto& [attempt, sequence] : sequences_) {
    msg::SequenceState& saved = *state.add_sequences();
    *saved.mutable_attempt() = attempt;
    for (const PageId page : sequence.lease.pages()) saved.add_pages(static_cast<std::int32_t>(page));
    saved.set_stage(sequence.stage);
    saved.set_priority(sequence.priority);
    saved.set_prompt_tokens(sequence.prompt_tokens);
    saved.set_planned(sequence.planned);
    saved.set_end(sequence.end);
    saved.set_tokens_left(sequence.tokens_left);
    saved.set_runs_to_limit(sequence.runs_to_limit);
    saved.set_is_source(sequence.is_source);
    saved.set_pages_told(sequence.pages_told);
    saved.set_confirmations(sequence.confirmations);
    saved.set_ranks_stored(sequence.ranks_stored);
  }
}

void Scheduler::restore(const msg::LeaderState& state) {
  std::vector<std::vector<PageId>> pages;
  for (const msg::SequenceState& saved : state.sequences()) {
    pages.emplace_back();
    for (const std::int32_t page : saved.pages()) pages.back().push_back(PageId{page});
  }
  std::vector<PageLease> leases = pool_.restore(std::move(pages));
  auto lease = leases.begin();
  for (const msg::SequenceState& saved : state.sequences()) {
    sequences_.emplace(saved.attempt(), Sequence{.lease = std::move(*lease++),
                                                 .stage = saved.stage(),
                                                 .priority = saved.priority(),
                                                 .prompt_tokens = saved.prompt_tokens(),
                                                 .planned = saved.planned(),
                                                 .end = saved.end(),
                                                 .tokens_left = saved.tokens_left(),
                                                 .runs_to_limit = saved.runs_to_limit(),
                                                 .is_source = saved.is_source(),
                                                 .pages_told = saved.pages_told(),
                                                 .confirmations = saved.confirmations(),
                                                 .ranks_stored = saved.ranks_stored()});
  }
}

}  // namespace baton::actors
