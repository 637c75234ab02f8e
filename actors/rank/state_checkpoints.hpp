// Decides where a group takes checkpoints of its sequences' model state. For a model with state, cached pages
// are a hit only up to a checkpoint. For a model without state, this class does nothing.
//
// A checkpoint takes several pages, so there are few: at a prompt's last full page, where two prompts
// diverge, at fixed intervals, and at one of a reply's latest full pages. A checkpoint is taken by the step
// that starts at that page's end, and only if the pool has pages to spare.
#pragma once

#include <map>
#include <unordered_set>

#include "actors/rank/scheduled_sequence.hpp"
#include "messages/ids.hpp"

namespace baton::actors {

class StateCheckpoints {
 public:
  StateCheckpoints(const msg::GroupShape& shape, PagePool& pool,
                   std::map<msg::Attempt, ScheduledSequence>& sequences)
      : page_tokens_(shape.page_tokens()),
        state_pages_(shape.state_pages()),
        pool_(pool),
        sequences_(sequences) {}

  // Leases the cached checkpoint that follows this page.
  HeldCheckpoint hold(const msg::PageKey& page, int position);

  // For a new prompt with `cached_pages` cached: notes where it diverges from the cache and from other
  // prompts.
  void note_branches(ScheduledSequence& sequence, int cached_pages);
  // Whether another prompt is about to reach a checkpoint that would save this prompt some work.
  bool waits_for_another(const msg::Attempt& attempt) const;

  // How many prompt tokens the sequence may run in one row, which must end where the next checkpoint is due.
  int tokens_until_next(const ScheduledSequence& sequence) const;
  // Leases pages for each sequence that is at a position where a checkpoint is due.
  void reserve();
  // False while the pages for the sequence's next checkpoint are still being saved to the host tier for their
  // previous owner.
  bool is_ready(const ScheduledSequence& sequence) const;
  bool is_in_flight(const ScheduledSequence& sequence) const;
  // Called once the row that starts at `position` is done. Caches the checkpoint if the row took a new one.
  void finish(ScheduledSequence& sequence, int position);

  // Returns the sequence's pages to the pool from the last, and touches each cached checkpoint on the way. So
  // a checkpoint is evicted only after the pages that follow it.
  void release_pages(ScheduledSequence& sequence);
  // The keys of each open sequence's latest checkpoint.
  std::unordered_set<msg::PageKey> latest_keys() const;

  // Whether the checkpoint at `position` is temporary: the sequence's next checkpoint will replace it.
  bool is_passing(const ScheduledSequence& sequence, int position) const;

 private:
  bool is_due(const ScheduledSequence& sequence, int position) const;
  bool is_cached(const ScheduledSequence& sequence, int position) const;
  msg::PageKeys reusable(const ScheduledSequence& sequence) const;
  int common_tokens(const ScheduledSequence& left, const ScheduledSequence& right) const;
  std::vector<msg::PageKey> keys_at(const ScheduledSequence& sequence, int position) const;

  int page_tokens_;
  int state_pages_;
  PagePool& pool_;
  std::map<msg::Attempt, ScheduledSequence>& sequences_;
};

}  // namespace baton::actors
