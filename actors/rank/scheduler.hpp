// Decides what a group's next step holds: a token of every sequence that decodes, and a chunk of prompts.
// It sees ids and counts, never tokens. The roles differ only in the sequences that they are given.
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

  // Leases all the pages of the prompt at once, so no sequence waits for memory with part of it, and shares
  // those that are cached. Null if there is no room.
  ScheduledSequence* open(const msg::Job& job, bool awaits_handoff);
  ScheduledSequence* find(const msg::Attempt& attempt);
  void erase(const msg::Attempt& attempt);
  std::map<msg::Attempt, ScheduledSequence>& sequences() { return sequences_; }
  const std::map<msg::Attempt, ScheduledSequence>& sequences() const { return sequences_; }
  PagePool& pool() { return pool_; }
  const PagePool& pool() const { return pool_; }
  StateCheckpoints& checkpoints() { return checkpoints_; }

  // The keys of the pages that come next in its prompt, and that a cache could still spare it.
  msg::PageKeys wanted(const ScheduledSequence& sequence) const;
  // Shares those of them that were published since it was opened. False if there were none, and it
  // waits for none.
  bool catch_up(const msg::Attempt& attempt);

  // Gives each decoding sequence the page for its next token. If pages run out and none are on their way
  // back, names the sequence to preempt: the youngest of the lowest priority, so the oldest always finishes.
  std::optional<msg::Attempt> grow();

  // A prompt whose next page another sequence is computing sits it out, and catches up afterwards.
  std::optional<msg::RunStep> next_step(const std::deque<msg::RunStep>& in_flight);

  void save(msg::LeaderState& state) const;
  void restore(const msg::LeaderState& state);

 private:
  using Entry = std::map<msg::Attempt, ScheduledSequence>::value_type;
  using Keys = std::unordered_set<msg::PageKey>;

  ScheduledSequence* open_with(const msg::Job& job, msg::PageKeys shared, bool restores);
  std::vector<Entry*> by_priority();
  bool has_page_for_next(const ScheduledSequence& sequence) const;
  bool can_decode(const ScheduledSequence& sequence) const;
  Keys pages_filled_by(const std::deque<msg::RunStep>& steps) const;
  bool claim_next_page(const Entry& entry, Keys& coming) const;
  void plan_prompts(msg::RunStep& step, std::vector<Entry*> prompts) const;
  void add_row(msg::RunStep& step, Entry& entry, int tokens) const;

  msg::GroupShape shape_;
  PagePool pool_;
  std::map<msg::Attempt, ScheduledSequence> sequences_;
  StateCheckpoints checkpoints_;
};

}  // namespace baton::actors
