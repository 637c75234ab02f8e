// What a leader knows of one attempt.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "actors/rank/page_pool.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

struct Sequence {
  using Stage = msg::SequenceState::Stage;

  PageLease lease;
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

  // Names those of its first `pages` pages that the ranks have not been told of yet.
  void tell_pages(int pages, google::protobuf::RepeatedField<std::int32_t>& told);

  msg::SequenceState snapshot() const;
  static Sequence restore(const msg::SequenceState& state, PageLease lease);
};

}  // namespace baton::actors
