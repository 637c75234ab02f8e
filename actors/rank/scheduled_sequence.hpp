// What a leader knows of one attempt.
#pragma once

#include <algorithm>
#include <list>
#include <optional>
#include <set>
#include <string>

#include "actors/rank/page_pool.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

using PageNumbers = google::protobuf::RepeatedField<std::int32_t>;

inline void add_pages(std::span<const PageId> pages, PageNumbers& numbers) {
  for (const PageId page : pages) numbers.Add(static_cast<std::int32_t>(page));
}

// Pages that a sequence's state is copied from or to when it goes on at this position. They are held until
// that step is done.
struct HeldCheckpoint {
  PageLease lease;
  int position = 0;
  bool is_new = false;
};

struct ScheduledSequence {
  using Stage = msg::SequenceState::Stage;

  PageLease lease;
  PageLease state;
  Stage stage = msg::SequenceState::PREPARING;
  int priority = 0;
  int prompt_tokens = 0;
  int planned = 0;             // Positions that are in the cache, or in a step, or due from a hand-off.
  int end = 0;                 // Positions in all, if it runs to its limit.
  int tokens_left = 0;         // To be drawn, at most.
  bool runs_to_limit = false;  // It draws them all.
  bool is_source = false;      // Of a hand-off: it keeps its pages until its room lets go.
  bool has_started = false;    // Its room knows so.
  int pages_told = 0;          // How many of its pages the ranks know of.
  int confirmations = 0;       // Ranks that have answered the order that began this stage.
  int ranks_stored = 0;        // Ranks that hold their share of the hand-off.

  std::string keys;                        // Of its full pages, as far as its tokens are known.
  int published = 0;                       // How many of those were offered to the devices' cache.
  int saved = 0;                           // And to the host's.
  int gaps_at_save = 0;                    // The link's count of them then.
  int hoped_for = 0;                       // Prompt tokens that admission expects it to find cached.
  msg::CacheHits hits;                     // What it has found.
  bool reports_hits = false;               // With its next token.
  std::optional<msg::OpenSequence> order;  // Until the ranks are told of it.
  // None of its further pages goes into any tier: it has overflowed, the cache was flushed, or its keys stand
  // for other numerics.
  bool is_uncached = false;

  std::list<HeldCheckpoint> checkpoints;
  std::set<int> branches;   // Positions where another prompt may part from its own.
  int last_checkpoint = 0;  // The position of the last that it took.

  bool is_closing() const { return stage == msg::SequenceState::CLOSING; }
  bool prefills() const { return stage == msg::SequenceState::RUNNING && planned < prompt_tokens; }
  bool decodes() const {
    return stage == msg::SequenceState::RUNNING && planned >= prompt_tokens && planned < end;
  }
  int prompt_left() const { return std::max(prompt_tokens - planned, 0); }
  // What it will probably have to compute here.
  int work_left() const {
    const bool awaits_handoff = order && !order->sources().empty();
    return awaits_handoff ? 0 : std::min(prompt_left(), prompt_tokens - hoped_for);
  }

  // Lets go of the snapshots that it holds for its next row, since that row is skipped.
  void skip(int tokens);

  // Names those of its first `pages` pages that the ranks have not been told of yet.
  void tell_pages(int pages, PageNumbers& told);

  msg::SequenceState snapshot() const;
  // Restoring takes a lease for each of these lists in turn.
  static void list_leases(const msg::SequenceState& kept, std::vector<std::vector<PageId>>& leases);
  static ScheduledSequence restore(const msg::SequenceState& kept, std::vector<PageLease>::iterator& leases);
};

}  // namespace baton::actors
