// Decides what a group's next step holds: a token of every sequence that decodes, and a chunk of prompts.
// It sees ids and counts, never tokens. The roles differ only in the sequences that they are given.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "actors/rank/page_pool.hpp"
#include "messages/ids.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

struct Sequence {
  using Stage = msg::SequenceState::Stage;

  PageLease lease;
  Stage stage = msg::SequenceState::RUNNING;
  int priority = 0;
  int prompt_tokens = 0;
  int planned = 0;             // Positions that are in the cache, or in a step, or due from a hand-off.
  int end = 0;                 // Positions in all, if it runs to its limit.
  int tokens_left = 0;         // To be drawn, at most.
  bool runs_to_limit = false;  // It draws them all.
  bool is_source = false;      // Of a hand-off: it keeps its pages until its room lets go.
  int pages_told = 0;          // How many of its pages the ranks know of.
  int confirmations = 0;       // Ranks that have answered the order that began this stage.
  int ranks_stored = 0;        // Ranks that hold their share of the hand-off.

  bool is_closing() const { return stage == msg::SequenceState::CLOSING; }
  bool prefills() const { return stage == msg::SequenceState::RUNNING && planned < prompt_tokens; }
  bool decodes() const {
    return stage == msg::SequenceState::RUNNING && planned >= prompt_tokens && planned < end;
  }
  int prompt_left() const { return std::max(prompt_tokens - planned, 0); }
};

class Scheduler {
 public:
  explicit Scheduler(const msg::GroupShape& shape);

  // Leases all the pages of the prompt at once, so no sequence waits for memory with part of it. Null if
  // there is no room.
  Sequence* open(const msg::Job& job);
  Sequence* find(const msg::Attempt& attempt);
  void erase(const msg::Attempt& attempt) { sequences_.erase(attempt); }
  const std::map<msg::Attempt, Sequence>& sequences() const { return sequences_; }
  const PagePool& pool() const { return pool_; }

  // Gives each decoding sequence the page for its next token. If pages run out and none are on their way
  // back, names the sequence to preempt: the youngest of the lowest priority, so the oldest always finishes.
  std::optional<msg::Attempt> grow();

  std::optional<msg::RunStep> next_step();

  void save(msg::LeaderState& state) const;
  void restore(const msg::LeaderState& state);

 private:
  using Entry = std::map<msg::Attempt, Sequence>::value_type;

  std::vector<Entry*> by_rank();
  bool has_page_for_next(const Sequence& sequence) const;
  void plan_prompts(msg::RunStep& step, std::vector<Entry*> prompts) const;

  msg::GroupShape shape_;
  PagePool pool_;
  std::map<msg::Attempt, Sequence> sequences_;
};

// The pages that the ranks have not been told of yet.
void tell_new_pages(Sequence& sequence, google::protobuf::RepeatedField<std::int32_t>& pages);

}  // namespace baton::actors
