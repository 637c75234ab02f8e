// A rank's drafters, and the record of how often each has been right.
//
// Only the ModelDrafter's overall hit rate is shared between sequences, as the load is. All else is measured
// for each sequence, so the lengths of a client's drafts say nothing about another client's answer.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "model/speculation/acceptance.hpp"
#include "model/speculation/grammar_drafter.hpp"
#include "model/speculation/suffix_drafters.hpp"

namespace baton::model {

// The best guess for one token. Its chance is 0 if there is none.
struct Choice {
  Token token = 0;
  DraftSource source{};
  double chance = 0;
};

class Drafters {
 public:
  // `model` may be null.
  explicit Drafters(ModelDrafter* model) : model_(model) {}
  Drafters(const Drafters&) = delete;

  // Asks the drafters that cost nothing for the token after all of the sequence's tokens and drafts.
  Choice guess_freely(const Sequence& sequence);
  // The same for the ModelDrafter, which takes several sequences at once.
  std::vector<Choice> guess_with_model(std::span<const Sequence* const> sequences);

  const ModelDrafter* model() const { return model_; }
  // False once a draft of this step has been chosen without asking the model.
  bool can_ask_model(const Sequence& sequence, int drafts);
  // That the model's next guess for the sequence will be right.
  double chance_of_model(const Sequence& sequence);

  // Measures the drafters on a token that was sampled after `drafts` of this step's drafts. The free ones are
  // asked again, so they are measured on every token. Returns their best guess.
  Choice learn(const DraftQuery& query, int drafts, Token sampled);
  void end_step(const Sequence& sequence) { records_[&sequence].model_guesses.clear(); }

  void close(const Sequence& sequence);
  void forget_answers() { history_.forget(); }

 private:
  struct Record {
    std::array<Acceptance, draft_source_names.size()> acceptance;
    HitRate of_model;
    std::vector<std::optional<Guess>> model_guesses;  // For the tokens that the running step samples.

    Acceptance& of(const Drafter& drafter) { return acceptance[static_cast<int>(drafter.source())]; }
  };

  static Choice choice_of(const Drafter& drafter, const DraftQuery& answered, Record& record);
  HitRate& shared_rate_for(const Sequence& sequence) {
    return sequence.sampling.temperature > 0 ? sampled_rate_ : greedy_rate_;
  }

  PredictionDrafter prediction_;
  SuffixDrafter suffix_;
  HistoryDrafter history_;
  GrammarDrafter grammar_;
  std::array<Drafter*, 4> free_drafters_{&prediction_, &suffix_, &history_, &grammar_};
  ModelDrafter* model_;
  // What a new sequence expects of the model.
  HitRate greedy_rate_;
  HitRate sampled_rate_;
  std::unordered_map<const Sequence*, Record> records_;
};

}  // namespace baton::model
