// Chooses a step's drafts, and afterwards keeps those that the model agreed with.
//
// The model samples after each draft just as it would without drafts, and a draft is kept only if it equals
// the sample before it. So drafts change how many tokens a step gives, and never which tokens.
//
// A draft is worth verifying if it adds more tokens than the step would give in the time that the draft
// costs. That makes drafts long for one stream, whose step mostly waits for memory, and rare in a full batch.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/speculation/acceptance.hpp"
#include "model/speculation/grammar_drafter.hpp"
#include "model/speculation/suffix_drafters.hpp"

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

class Speculator {
 public:
  // `model` may be null.
  explicit Speculator(ModelDrafter* model) : model_(model) {}
  Speculator(const Speculator&) = delete;

  // Adds drafts to the rows of a decode step, after Sequence::begin_step().
  void draft(std::span<const DraftRow> rows, DraftStep& step);

  // Takes the tokens that were sampled for a decode row, the first of them for `position`. Replaces the row's
  // drafts and its pending token with those that stand, and returns how many those are.
  int accept(Sequence& sequence, std::size_t position, std::span<const SampledToken> sampled,
             DraftStep& step);
  // In place of accept(), for a row with drafts that has overflowed. That may be a wrong draft's fault, so
  // the row has to run again, and the sequence gets no more drafts.
  void reject(Sequence& sequence, std::size_t position);
  // After accept() for all rows of a step that could not draft: adds what the ModelDrafter would gain.
  void estimate_model(std::span<const Sequence* const> sequences, DraftStep& step);

  void close(const Sequence& sequence);
  void forget_answers() { history_.forget(); }

 private:
  struct Record {
    std::array<Acceptance, draft_source_names.size()> acceptance;
    std::vector<DraftSource> sources;                 // Of the drafts in the running step.
    std::vector<std::optional<Guess>> model_guesses;  // For the tokens that the running step samples.
    bool may_draft = true;

    Acceptance& of(const Drafter& drafter) { return acceptance[static_cast<int>(drafter.source())]; }
  };

  // The best guess for one token.
  struct Choice {
    Token token = 0;
    DraftSource source{};
    double chance = 0;
  };

  // A row that is still getting drafts.
  struct Chain {
    DraftRow row;
    Record* record = nullptr;
    double chance = 1;  // That all its drafts so far are right.
    Choice next;
  };

  // The step so far: the tokens that it is expected to give, its time, and the capacity that is left.
  struct Totals {
    double tokens = 0;
    double time = 1;
    int capacity = 0;

    double worth_of(double time_taken) const { return time_taken * tokens / time; }
  };

  static std::vector<DraftQuery> ask(Drafter& drafter, std::span<Chain* const> chains);
  void ask_model(std::span<Chain* const> chains, Totals& totals, DraftStep& step);
  static void extend(std::vector<Chain*>& chains, Totals& totals, DraftStep& step);
  Choice learn(DraftQuery query, Token sampled, Record& record);
  static void take_back(Sequence& sequence, std::size_t length);

  PredictionDrafter prediction_;
  SuffixDrafter suffix_;
  HistoryDrafter history_;
  GrammarDrafter grammar_;
  std::array<Drafter*, 4> free_drafters_{&prediction_, &suffix_, &history_, &grammar_};
  ModelDrafter* model_;
  std::unordered_map<const Sequence*, Record> records_;
};

}  // namespace baton::model
