// The scheduler decides what a group's next step holds: one token of every decoding sequence, and a chunk of
// prompt tokens. It sees ids and counts, never tokens. Prefill, decode and mixed groups use the same
// scheduler, and differ only in the sequences that they are given.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "actors/rank/state_checkpoints.hpp"

namespace baton::actors {

class Scheduler {
 public:
  explicit Scheduler(const msg::GroupShape& shape);

  // Leases all the prompt's pages at once, so no sequence waits for memory while it holds part of what it
  // needs. Cached pages are shared. Null if the group has no capacity for the job.
  ScheduledSequence* open(const msg::Job& job, bool awaits_handoff);
  ScheduledSequence* find(const msg::Attempt& attempt);
  void erase(const msg::Attempt& attempt);
  std::map<msg::Attempt, ScheduledSequence>& sequences() { return sequences_; }
  const std::map<msg::Attempt, ScheduledSequence>& sequences() const { return sequences_; }
  const msg::GroupShape& shape() const { return shape_; }
  PagePool& pool() { return pool_; }
  const PagePool& pool() const { return pool_; }
  StateCheckpoints& checkpoints() { return checkpoints_; }

  // The keys of the prompt's next pages, which the sequence could still take from a cache instead of
  // computing them.
  msg::PageKeys wanted(const ScheduledSequence& sequence) const;
  // Shares the wanted() pages that other sequences have published since this sequence was opened. False if
  // there were no such pages, and the sequence is not waiting for any.
  bool catch_up(const msg::Attempt& attempt);

  // Gives each decoding sequence the page for its next token. If pages run out and none are about to be
  // freed, returns the sequence to preempt: a paused one or a recheck, or else the youngest of the lowest
  // priority, so the oldest always finishes. With tenants, that is among those of the greediest.
  std::optional<msg::Attempt> grow();

  // If another sequence is computing a prompt's next page, the prompt skips this step, and shares that page
  // afterwards through catch_up().
  std::optional<msg::RunStep> next_step(const std::deque<msg::RunStep>& in_flight, int chunk_tokens);

  // Sets `max_drafts` for the rows of a decode step, as far as their sequences have pages.
  void allow_drafts(msg::RunStep& step);

  void save(msg::LeaderState& state) const;
  void restore(const msg::LeaderState& state);

 private:
  using Entry = std::map<msg::Attempt, ScheduledSequence>::value_type;
  using Keys = std::unordered_set<msg::PageKey>;

  ScheduledSequence* open_with(const msg::Job& job, msg::PageKeys shared, bool restores);
  std::vector<Entry*> by_priority();
  void grow_for_drafts(ScheduledSequence& sequence);
  std::string_view greediest_tenant() const;
  bool has_page_for_next(const ScheduledSequence& sequence) const;
  bool can_decode(const ScheduledSequence& sequence) const;
  Keys pages_filled_by(const std::deque<msg::RunStep>& steps) const;
  bool claim_next_page(const Entry& entry, Keys& coming) const;
  void plan_prompts(msg::RunStep& step, std::vector<Entry*> prompts, int chunk_tokens) const;
  void plan_recheck(msg::RunStep& step, Entry& recheck, int chunk_tokens) const;
  void add_row(msg::RunStep& step, Entry& entry, int tokens) const;

  msg::GroupShape shape_;
  PagePool pool_;
  std::map<msg::Attempt, ScheduledSequence> sequences_;
  StateCheckpoints checkpoints_;
};

}  // namespace baton::actors
