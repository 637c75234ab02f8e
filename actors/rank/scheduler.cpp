#include "actors/rank/scheduler.hpp"

#include <algorithm>

#include "actors/protocol/reservation.hpp"

namespace baton::actors {

Scheduler::Scheduler(const msg::GroupShape& shape)
    : shape_(shape), pool_(shape.pages()), checkpoints_(shape_, pool_, sequences_) {}

// The target of a hand-off receives its model state from the source, so it can use cached pages that have no
// state checkpoint.
ScheduledSequence* Scheduler::open(const msg::Job& job, bool awaits_handoff) {
  const auto is_open = [](const Entry& entry) { return !entry.second.is_closing(); };
  if (std::ranges::count_if(sequences_, is_open) >= shape_.max_sequences()) return nullptr;
  const msg::PageKeys cached =
      pool_.match(msg::reusable(msg::keys_in(job.keys()), job.tokens().count(), shape_.page_tokens()));
  if (awaits_handoff || shape_.state_pages() == 0) return open_with(job, cached, false);
  ScheduledSequence* sequence = open_with(job, pool_.resumable(cached, shape_.state_pages()), true);
  // The job may fit if it does not hold a state checkpoint's pages.
  if (sequence == nullptr) sequence = open_with(job, {}, false);
  if (sequence != nullptr) checkpoints_.note_branches(*sequence, static_cast<int>(cached.size()));
  return sequence;
}

ScheduledSequence* Scheduler::open_with(const msg::Job& job, msg::PageKeys shared, bool restores) {
  const int prompt_tokens = job.tokens().count();
  const int planned = static_cast<int>(shared.size()) * shape_.page_tokens();
  std::list<HeldCheckpoint> held;
  if (restores && planned > 0) held.push_back(checkpoints_.hold(shared.back(), planned));
  const int available = pool_.available();
  std::optional<PageLease> lease =
      pool_.try_lease(pages_at_start(shape_, prompt_tokens, job.max_new_tokens()), shared);
  if (!lease) return nullptr;
  const int shared_pages = job.has_tenant() ? lease->size() - (available - pool_.available()) : 0;
  PageLease state = lease->split_off(shape_.state_pages());
  ScheduledSequence sequence{.lease = std::move(*lease),
                             .state = std::move(state),
                             .priority = job.priority(),
                             .prompt_tokens = prompt_tokens,
                             .planned = planned,
                             .end = prompt_tokens + job.max_new_tokens() - 1,
                             .tokens_left = job.max_new_tokens(),
                             .runs_to_limit = job.runs_to_limit(),
                             .is_recheck = job.is_recheck(),
                             .tenant = job.tenant().name(),
                             .weight = job.tenant().weight(),
                             .is_due = job.is_due(),
                             .shared_pages = shared_pages,
                             .max_token_gap = Duration(job.max_token_gap()),
                             .keys = job.keys(),
                             .hoped_for = job.cached_tokens(),
                             .is_uncached = job.is_uncached(),
                             .checkpoints = std::move(held)};
  sequence.hits.set_prompt(prompt_tokens);
  sequence.hits.set_device(sequence.planned);
  return &sequences_.emplace(job.attempt(), std::move(sequence)).first->second;
}

ScheduledSequence* Scheduler::find(const msg::Attempt& attempt) {
  const auto found = sequences_.find(attempt);
  return found == sequences_.end() ? nullptr : &found->second;
}

void Scheduler::erase(const msg::Attempt& attempt) {
  checkpoints_.release_pages(sequences_.at(attempt));
  sequences_.erase(attempt);
}

msg::PageKeys Scheduler::wanted(const ScheduledSequence& sequence) const {
  const int page_tokens = shape_.page_tokens();
  const msg::PageKeys keys = msg::reusable(msg::keys_in(sequence.keys), sequence.prompt_tokens, page_tokens);
  const int next = sequence.planned / page_tokens;
  if (sequence.planned % page_tokens != 0 || next >= std::ssize(keys)) return {};
  return keys.subspan(next);
}

bool Scheduler::catch_up(const msg::Attempt& attempt) {
  ScheduledSequence& sequence = sequences_.at(attempt);
  const msg::PageKeys cached = pool_.resumable(pool_.match(wanted(sequence)), shape_.state_pages());
  if (cached.empty()) return checkpoints_.waits_for_another(attempt);
  int page = sequence.planned / shape_.page_tokens();
  for (const msg::PageKey& key : cached) sequence.lease.share(page++, key);
  const int tokens = static_cast<int>(cached.size()) * shape_.page_tokens();
  sequence.skip(tokens);
  sequence.hits.set_device(sequence.hits.device() + tokens);
  if (shape_.state_pages() > 0)
    sequence.checkpoints.push_back(checkpoints_.hold(cached.back(), sequence.planned));
  return true;
}

std::optional<msg::Attempt> Scheduler::grow() {
  const std::vector<Entry*> ranked = by_priority();
  bool starved = false;
  bool pages_coming = false;
  for (Entry* entry : ranked) {
    ScheduledSequence& sequence = entry->second;
    if (sequence.decodes() && !has_page_for_next(sequence) && !sequence.lease.try_grow()) starved = true;
    if (sequence.decodes() && shape_.state_pages() == 0) grow_for_drafts(sequence);
    if (sequence.is_closing() || checkpoints_.is_in_flight(sequence)) pages_coming = true;
  }
  if (!starved || pages_coming) return std::nullopt;
  const auto paused = std::find_if(ranked.rbegin(), ranked.rend(), [](const Entry* entry) {
    return entry->second.is_paused || entry->second.is_recheck;
  });
  if (paused != ranked.rend()) return (*paused)->first;
  const std::string_view tenant = greediest_tenant();
  return (*std::find_if(ranked.rbegin(), ranked.rend(),
                        [&](const Entry* entry) { return entry->second.tenant == tenant; }))
      ->first;
}

// Only while that leaves a page for every sequence.
void Scheduler::grow_for_drafts(ScheduledSequence& sequence) {
  if (shape_.max_draft_tokens() == 0) return;
  const int wanted =
      pages_for(shape_, std::min(sequence.planned + 1 + shape_.max_draft_tokens(), sequence.end));
  while (sequence.lease.size() < wanted && pool_.available() > std::ssize(sequences_) &&
         sequence.lease.try_grow()) {
  }
}

// The one that holds the most pages for its weight. Empty if no sequence has a tenant.
std::string_view Scheduler::greediest_tenant() const {
  std::map<std::string_view, double> levels;
  for (const auto& [attempt, sequence] : sequences_)
    levels[sequence.tenant] +=
        sequence.tenant.empty() ? 0 : (sequence.pages() - sequence.shared_pages) / sequence.weight;
  return std::ranges::max_element(levels, {}, [](const auto& each) { return each.second; })->first;
}

std::optional<msg::RunStep> Scheduler::next_step(const std::deque<msg::RunStep>& in_flight,
                                                 int chunk_tokens) {
  const auto prefills = [](const Entry& entry) { return entry.second.prefills(); };
  Keys coming = std::ranges::any_of(sequences_, prefills) ? pages_filled_by(in_flight) : Keys();
  msg::RunStep step;
  std::vector<Entry*> prompts;
  Entry* recheck = nullptr;
  for (Entry* entry : by_priority()) {
    const ScheduledSequence& sequence = entry->second;
    if (!checkpoints_.is_ready(sequence)) continue;
    if (sequence.is_recheck) {
      if (sequence.prefills() || can_decode(sequence)) recheck = entry;
      continue;
    }
    if (sequence.prefills() && claim_next_page(*entry, coming)) prompts.push_back(entry);
    if (can_decode(sequence)) add_row(step, *entry, 1);
  }
  if (!prompts.empty()) plan_prompts(step, std::move(prompts), chunk_tokens);
  if (recheck != nullptr && step.rows().empty() && in_flight.empty())
    plan_recheck(step, *recheck, chunk_tokens);
  if (step.rows().empty()) return std::nullopt;
  return step;
}

// A request that arrives meanwhile waits for this one short step at most.
void Scheduler::plan_recheck(msg::RunStep& step, Entry& recheck, int chunk_tokens) const {
  if (can_decode(recheck.second)) add_row(step, recheck, 1);
  if (recheck.second.prefills()) plan_prompts(step, {&recheck}, std::max(chunk_tokens / 8, 1));
}

// The oldest prompt is guaranteed half the chunk, whatever its priority. Each tenant with a prompt that is
// due then gets an equal part of the chunk. The rest goes to the prompts that are due, then by priority, and
// then to the shortest prompts. So a long prompt is not starved by short or urgent prompts, and does not
// block them.
void Scheduler::plan_prompts(msg::RunStep& step, std::vector<Entry*> prompts, int chunk_tokens) const {
  std::ranges::stable_sort(prompts, {}, [](const Entry* entry) {
    return std::tuple(!entry->second.is_due, -std::int64_t{entry->second.priority},
                      entry->second.prompt_left());
  });
  std::vector<int> tokens(prompts.size());
  std::map<std::string_view, int> due_tenants;  // With the tokens that each has got.
  for (const Entry* entry : prompts) {
    if (entry->second.is_due) due_tenants[entry->second.tenant] = 0;
  }
  int unclaimed = chunk_tokens;
  const auto give = [&](std::size_t index, int most) {
    const ScheduledSequence& sequence = prompts[index]->second;
    const int more = std::min({checkpoints_.tokens_until_next(sequence) - tokens[index], most, unclaimed});
    tokens[index] += more;
    unclaimed -= more;
    if (due_tenants.contains(sequence.tenant)) due_tenants[sequence.tenant] += more;
  };
  const auto oldest = std::ranges::min_element(prompts, {}, [](const Entry* entry) { return entry->first; });
  give(oldest - prompts.begin(), (chunk_tokens + 1) / 2);
  for (std::size_t index = 0; index < prompts.size() && prompts[index]->second.is_due; ++index) {
    const int part = chunk_tokens / static_cast<int>(due_tenants.size());
    give(index, std::max(part - due_tenants[prompts[index]->second.tenant], 0));
  }
  for (std::size_t index = 0; index < prompts.size(); ++index) give(index, unclaimed);
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    if (tokens[index] > 0) add_row(step, *prompts[index], tokens[index]);
  }
}

// The ranks are told of a page only when a row needs it, so that later pages can still be replaced with
// cached pages.
void Scheduler::add_row(msg::RunStep& step, Entry& entry, int tokens) const {
  auto& [attempt, sequence] = entry;
  msg::Row& row = *step.add_rows();
  *row.mutable_attempt() = attempt;
  row.set_first_position(sequence.planned);
  row.set_tokens(tokens);
  row.set_is_prompt(sequence.prefills());
  for (const HeldCheckpoint& held : sequence.checkpoints) {
    if (held.position != sequence.planned) continue;
    add_pages(held.lease.pages(), held.is_new ? *row.mutable_save_to() : *row.mutable_restore_from());
  }
  sequence.planned += tokens;
  sequence.hoped_for = 0;
  sequence.awaits_decode_since.reset();
  row.set_samples(sequence.planned >= sequence.prompt_tokens);
  sequence.tell_pages(pages_for(shape_, sequence.planned), *row.mutable_new_pages());
}

// With state, drafts end with their page, since a state checkpoint may be due there.
void Scheduler::allow_drafts(msg::RunStep& step) {
  for (msg::Row& row : *step.mutable_rows()) {
    ScheduledSequence& sequence = sequences_.at(row.attempt());
    const int wanted = std::min(sequence.planned + shape_.max_draft_tokens(), sequence.end);
    int pages = pages_for(shape_, sequence.planned);
    const int most_pages =
        shape_.state_pages() > 0 ? pages : std::min(pages_for(shape_, wanted), sequence.lease.size());
    while (pages < most_pages && !pool_.is_copied(sequence.lease.pages()[pages])) ++pages;
    row.set_max_drafts(std::min(wanted, pages * shape_.page_tokens()) - sequence.planned);
    sequence.tell_pages(pages, *row.mutable_new_pages());
  }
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

// False if another sequence is already computing the prompt's next page.
bool Scheduler::claim_next_page(const Entry& entry, Keys& coming) const {
  if (shape_.state_pages() > 0) return !checkpoints_.waits_for_another(entry.first);
  const msg::PageKeys keys = wanted(entry.second);
  return keys.empty() || coming.insert(keys.front()).second;
}

// By priority, then by age.
std::vector<Scheduler::Entry*> Scheduler::by_priority() {
  std::vector<Entry*> ranked;
  ranked.reserve(sequences_.size());
  for (Entry& entry : sequences_) ranked.push_back(&entry);
  std::ranges::stable_sort(ranked, std::greater(), [](const Entry* entry) { return entry->second.priority; });
  return ranked;
}

bool Scheduler::has_page_for_next(const ScheduledSequence& sequence) const {
  return pages_for(shape_, sequence.planned + 1) <= sequence.lease.size();
}

bool Scheduler::can_decode(const ScheduledSequence& sequence) const {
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
  for (const msg::SequenceState& saved : state.sequences()) ScheduledSequence::list_leases(saved, pages);
  std::vector<PageLease> leases = pool_.restore(state.pool(), std::move(pages));
  auto lease = leases.begin();
  for (const msg::SequenceState& saved : state.sequences()) {
    sequences_.emplace(saved.attempt(), ScheduledSequence::restore(saved, lease));
  }
}

}  // namespace baton::actors
