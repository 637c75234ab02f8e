// ScheduledSequence is a leader's record of one attempt: its pages, its stage and its progress.
#pragma once

#include <algorithm>
#include <list>
#include <optional>
#include <set>
#include <string>

#include "actors/protocol/time.hpp"
#include "actors/rank/page_pool.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

using PageNumbers = google::protobuf::RepeatedField<std::int32_t>;

inline void add_pages(std::span<const PageId> pages, PageNumbers& numbers) {
  for (const PageId page : pages) numbers.Add(static_cast<std::int32_t>(page));
}

// The pages of a state checkpoint at `position`. The step that starts there saves the sequence's state to the
// pages (if `is_new`) or restores the state from them. The pages are held until that step is done.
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
  int planned = 0;             // Positions that are cached, in a step, or expected from a hand-off.
  int end = 0;                 // All positions, if the sequence runs to max_new_tokens.
  int tokens_left = 0;         // The most tokens that are still to be sampled.
  bool runs_to_limit = false;  // No end token stops the sequence early.
  bool is_source = false;      // It sends a hand-off, and keeps its pages until the room's Release.
  bool has_started = false;    // PrefillStarted has been sent to the room.
  int pages_told = 0;          // How many of the sequence's pages the ranks know of.
  int confirmations = 0;       // Ranks that have answered the order that began this stage.
  int ranks_stored = 0;        // Ranks that hold their share of the hand-off.
  bool is_paused = false;      // Its client has fallen behind.
  bool is_held = false;        // Its gateway has fallen behind.
  bool is_recheck = false;
  std::string tenant;                       // Empty if the config has none.
  double weight = 0;                        // Its tenant's.
  bool is_due = false;                      // As in msg::Admitted.
  int shared_pages = 0;                     // As in msg::SequenceLoad.
  Duration max_token_gap{};                 // Set for a prompt that a decode group took as a loan to prefill.
  std::optional<Time> awaits_decode_since;  // From StartDecode until its first step.
  double prefill_seconds = 0;               // Its share of the time of its steps, until it has a token.

  std::string keys;                        // The keys of its full pages whose tokens are known.
  int published = 0;                       // Pages that were offered to the device tier.
  int saved = 0;                           // Pages that were offered to the host tier.
  int gaps_at_save = 0;                    // HicacheLink::gaps() at the last save.
  int hoped_for = 0;                       // Prompt tokens that admission expects to be cached.
  msg::CacheHits hits;                     // The cache hits so far.
  bool reports_hits = false;               // The next token carries `hits`.
  std::optional<msg::OpenSequence> order;  // Held until the ranks are told of the sequence.
  // No further page of the sequence goes into any cache tier: a step overflowed, the cache was flushed, or
  // the keys were hashed for other numerics.
  bool is_uncached = false;

  std::list<HeldCheckpoint> checkpoints;
  std::set<int> branches;   // Positions where another prompt may diverge from this prompt.
  int last_checkpoint = 0;  // The position of the last state checkpoint that was taken.

  bool is_closing() const { return stage == msg::SequenceState::CLOSING; }
  bool prefills() const { return stage == msg::SequenceState::RUNNING && planned < prompt_tokens; }
  bool decodes() const {
    return stage == msg::SequenceState::RUNNING && planned >= prompt_tokens && planned < end && !is_paused &&
           !is_held;
  }
  int pages() const { return lease.size() + state.size(); }
  int prompt_left() const { return std::max(prompt_tokens - planned, 0); }
  // The prompt tokens that this group will probably have to compute for the sequence.
  int work_left() const {
    const bool awaits_handoff = order && !order->sources().empty();
    return awaits_handoff ? 0 : std::min(prompt_left(), prompt_tokens - hoped_for);
  }

  // Advances over tokens that were found cached. Releases the state checkpoints that were held for the old
  // position, since no row will start there.
  void skip(int tokens);

  // Of the sequence's first `pages` pages, appends to `told` the pages that the ranks do not know of yet.
  void tell_pages(int pages, PageNumbers& told);

  msg::SequenceState snapshot() const;
  // Appends the pages of each of the sequence's leases. restore() consumes one lease for each list, in this
  // order.
  static void list_leases(const msg::SequenceState& kept, std::vector<std::vector<PageId>>& leases);
  static ScheduledSequence restore(const msg::SequenceState& kept, std::vector<PageLease>::iterator& leases);
};

}  // namespace baton::actors
