// Where a group takes snapshots of its sequences' state, without which cached pages are no hit. For a model
// without state it does nothing.
//
// A snapshot is several pages large, so they are few: at a prompt's last page, where prompts part, at fixed
// intervals, and at a reply's latest page. Each is taken as a step leaves that page's edge, and only if the
// pool has pages to spare.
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

  // The cached one that follows this page.
  HeldCheckpoint hold(const msg::PageKey& page, int position);

  // For a new prompt, of which so many pages are cached.
  void note_branches(ScheduledSequence& sequence, int cached_pages);
  // Whether another prompt is on its way to a snapshot that would spare this one some work.
  bool waits_for_another(const msg::Attempt& attempt) const;

  // How much of its prompt it may take in one row.
  int tokens_until_next(const ScheduledSequence& sequence) const;
  // Leases pages for each sequence that stands where one is due.
  void reserve();
  // False while those are still being saved for their last owner.
  bool is_ready(const ScheduledSequence& sequence) const;
  bool is_in_flight(const ScheduledSequence& sequence) const;
  // Once the row at that position is done. Caches a new one.
  void finish(ScheduledSequence& sequence, int position);

  // Gives back its pages from the end, and touches each cached snapshot among them. So a snapshot is evicted
  // only after the pages that follow it.
  void release_pages(ScheduledSequence& sequence);
  // The keys of each open sequence's last one.
  std::unordered_set<msg::PageKey> latest_keys() const;

  // Whether the sequence's next one will take its place.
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
