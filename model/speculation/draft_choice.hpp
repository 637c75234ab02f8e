// Decides which guesses become a step's drafts.
//
// A draft is worth verifying if it adds more tokens than the step would give in the time that the draft
// costs. That makes drafts long for one stream, whose step mostly waits for memory, and rare in a full batch.
// All streams wait for the longer step, so drafts also stop where they would slow any stream by more than a
// set share.
#pragma once

#include "model/speculation/drafters.hpp"

namespace baton::model {

// The unit is the time that the step takes without drafts.
struct DraftPrices {
  double token = 0;  // To verify one draft.
  double pass = 0;   // Of the ModelDrafter's model.
  int most_tokens = 0;
};

struct DraftRow {
  Sequence* sequence = nullptr;
  int max_drafts = 0;
};

// One step's terms, and what came of them.
struct DraftStep {
  struct Count {
    int drafted = 0;
    int accepted = 0;
  };

  DraftPrices prices;
  int rows = 0;
  bool may_draft = false;

  std::array<Count, draft_source_names.size()> counts;
  int passes = 0;
  bool had_backlog = false;  // As in ModelDrafter.
  // What drafts gained less what they cost, in the unit of the prices. Unless `may_draft`, what they would
  // have.
  double profit = 0;
};

// Adds drafts to the rows of a decode step, after Sequence::begin_step().
void choose_drafts(Drafters& drafters, std::span<const DraftRow> rows, DraftStep& step);

// For a step that could not draft: the profit that it has missed by one free guess, and by not asking the
// model about these sequences.
double missed_profit(const Choice& guess, Token sampled, const DraftStep& step);
double missed_profit_of_model(Drafters& drafters, std::span<const Sequence* const> sequences,
                              const DraftStep& step);

}  // namespace baton::model
