#include "actors/rank/scheduler.hpp"

#include <algorithm>

#include "actors/rank/reservation.hpp"

namespace baton::actors {

Scheduler::Scheduler(const msg::GroupShape& shape) : shape_(shape), pool_(shape.pages()) {}

Sequence* Scheduler::open(const msg::Job& job) {
  const auto is_open = [](const Entry& entry) { return !entry.second.is_closing(); };
  if (std::ranges::count_if(sequences_, is_open) >= shape_.max_sequences()) return nullptr;
  const int prompt_tokens = job.tokens().count();
  const msg::PageKeys cached =
      pool_.match(msg::reusable(msg::keys_in(job.keys()), prompt_tokens, shape_.page_tokens()));
  std::optional<PageLease> lease =
      pool_.try_lease(pages_at_start(shape_, prompt_tokens, job.max_new_tokens()), cached);
  if (!lease) return nullptr;
  Sequence sequence{.lease = std::move(*lease),
                    .priority = job.priority(),
                    .prompt_tokens = prompt_tokens,
                    .planned = static_cast<int>(cached.size()) * shape_.page_tokens(),
                    .end = prompt_tokens + job.max_new_tokens() - 1,
                    .tokens_left = job.max_new_tokens(),
                    .runs_to_limit = job.runs_to_limit(),
                    .keys = job.keys(),
                    .hoped_for = job.cached_tokens()};
  sequence.hits.set_prompt(prompt_tokens);
  sequence.hits.set_device(sequence.planned);
  return &sequences_.emplace(job.attempt(), std::move(sequence)).first->second;
}

Sequence* Scheduler::find(const msg::Attempt& attempt) {
  const auto found = sequences_.find(attempt);
  return found == sequences_.end() ? nullptr : &found->second;
}

msg::PageKeys Scheduler::wanted(const Sequence& sequence) const {
  const int page_tokens = shape_.page_tokens();
  const msg::PageKeys keys = msg::reusable(msg::keys_in(sequence.keys), sequence.prompt_tokens, page_tokens);
  const int next = sequence.planned / page_tokens;
  if (sequence.planned % page_tokens != 0 || next >= std::ssize(keys)) return {};
  return keys.subspan(next);
}

bool Scheduler::catch_up(Sequence& sequence) const {
  const int planned_before = sequence.planned;
  for (const msg::PageKey& key : wanted(sequence)) {
    if (!sequence.lease.try_share(sequence.planned / shape_.page_tokens(), key)) break;
    sequence.planned += shape_.page_tokens();
    sequence.hits.set_device(sequence.hits.device() + shape_.page_tokens());
  }
  return sequence.planned > planned_before;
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

std::optional<msg::RunStep> Scheduler::next_step(const std::deque<msg::RunStep>& in_flight) {
  Keys coming = pages_filled_by(in_flight);
  msg::RunStep step;
  std::vector<Entry*> prompts;
  for (Entry* entry : by_rank()) {
    const Sequence& sequence = entry->second;
    if (sequence.prefills() && claim_next_page(sequence, coming)) prompts.push_back(entry);
    if (can_decode(sequence)) add_row(step, *entry, 1);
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
    if (own + extra > 0) add_row(step, *entry, own + extra);
  }
}

// Pages are told only as they are needed, so that later ones can still be traded for cached ones.
void Scheduler::add_row(msg::RunStep& step, Entry& entry, int tokens) const {
  auto& [attempt, sequence] = entry;
  msg::Row& row = *step.add_rows();
  *row.mutable_attempt() = attempt;
  row.set_first_position(sequence.planned);
  row.set_tokens(tokens);
  row.set_is_prompt(sequence.prefills());
  sequence.planned += tokens;
  sequence.hoped_for = 0;
  row.set_draws(sequence.planned >= sequence.prompt_tokens);
  sequence.tell_pages(pages_for(shape_, sequence.planned), *row.mutable_new_pages());
}

Scheduler::Keys Scheduler::pages_filled_by(const std::deque<msg::RunStep>& steps) const {
  Keys filled;
  for (const msg::RunStep& step : steps) {
    for (const msg::Row& row : step.rows()) {
      const msg::PageKeys keys = msg::keys_in(sequences_.at(row.attempt()).keys);
      const int end = (row.first_position() + row.tokens()) / shape_.page_tokens();
      for (int page = row.first_position() / shape_.page_tokens(); page < end; ++page) {
        if (page < std::ssize(keys)) filled.insert(keys[page]);
      }
    }
  }
  return filled;
}

// False if another sequence computes that very page.
bool Scheduler::claim_next_page(const Sequence& sequence, Keys& coming) const {
  const msg::PageKeys keys = wanted(sequence);
  return keys.empty() || coming.insert(keys.front()).second;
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

bool Scheduler::can_decode(const Sequence& sequence) const {
  if (!sequence.decodes() || !has_page_for_next(sequence)) return false;
  return !pool_.is_copied(sequence.lease.pages()[sequence.planned / shape_.page_tokens()]);
}

void Scheduler::save(msg::LeaderState& state) const {
  *state.mutable_pool() = pool_.snapshot();
  for (const auto& [attempt, sequence] : sequences_) {
    msg::SequenceState& saved = *state.add_sequences() = sequence.snapshot();
    *saved.mutable_attempt() = attempt;
  }
}

void Scheduler::restore(const msg::LeaderState& state) {
  std::vector<std::vector<PageId>> pages;
  for (const msg::SequenceState& saved : state.sequences()) {
    pages.emplace_back();
    for (const std::int32_t page : saved.pages()) pages.back().push_back(PageId{page});
  }
  std::vector<PageLease> leases = pool_.restore(state.pool(), std::move(pages));
  auto lease = leases.begin();
  for (const msg::SequenceState& saved : state.sequences()) {
    sequences_.emplace(saved.attempt(), Sequence::restore(saved, std::move(*lease++)));
  }
}

}  // namespace baton::actors
