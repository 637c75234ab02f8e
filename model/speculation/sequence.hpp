// A sequence as a rank knows it: its tokens, its pages, and how its next tokens are sampled.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <string>
#include <vector>

#include "model/sampling/logits_processor.hpp"
#include "model/speculation/draft_source.hpp"

namespace baton::model {

// Only so much of a prediction is used, which bounds the memory that it takes on a rank.
inline constexpr std::size_t max_prediction_tokens = 1 << 15;

struct Sequence {
  // The prompt, the answer so far, and then any drafts. The last is a pending_token() while its step runs.
  std::vector<Token> tokens;
  int prompt_tokens = 0;
  int most_tokens = std::numeric_limits<int>::max();  // The prompt and the longest answer.
  std::vector<std::int32_t> pages;
  std::vector<std::int32_t> state;

  Sampling sampling;
  std::uint64_t seed = 0;
  std::vector<Token> end_tokens;
  LogitsProcessor logits_processor;

  std::vector<Token> prediction;  // What the client expects the answer to be.
  std::string draft_scope;        // Unless it is empty, sequences with the same scope draft from each other.
  std::string tenant;
  // The index of its newest token among the samples of the step that finished last. Negative if it had no
  // part in that step.
  int last_sample = -1;

  // For each token that its newest step samples: one, and one more for each draft.
  std::vector<const LogitChanges*> changes;
  bool is_at_dead_end = false;               // The grammar allows nothing as the last of those tokens.
  std::deque<LogitChanges> earlier_changes;  // Copies, since the processor holds only the last.

  std::vector<DraftSource> draft_sources;  // For each of those drafts.

  bool may_draft = true;
  double tokens_per_step = 1;  // Lately.

  int drafts() const { return static_cast<int>(changes.size()) - 1; }
  bool is_end(Token token) const { return std::ranges::count(end_tokens, token) > 0; }

  // Prepares to sample the token after all of `tokens`.
  void begin_step() {
    earlier_changes.clear();
    draft_sources.clear();
    changes.assign(1, logits_processor.changes_after(tokens));
    is_at_dead_end = logits_processor.is_at_dead_end();
  }

  void add_draft(Token token, DraftSource source) {
    draft_sources.push_back(source);
    if (changes.back() != nullptr) changes.back() = &earlier_changes.emplace_back(*changes.back());
    tokens.push_back(token);
    changes.push_back(logits_processor.changes_after(tokens));
    is_at_dead_end = logits_processor.is_at_dead_end();
  }
};

}  // namespace baton::model
