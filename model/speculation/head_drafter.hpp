// The drafter that asks the checkpoint's own head: MTP or DSpark.
#pragma once

#include <vector>

#include "model/forward/runner.hpp"
#include "model/speculation/drafter.hpp"

namespace baton::model {

class HeadDrafter final : public ModelDrafter {
 public:
  explicit HeadDrafter(Runner& runner) : runner_(runner) {}

  DraftSource source() const override { return DraftSource::head; }
  int drafts_per_pass() const override { return runner_.head_runs_once() ? runner_.max_head_drafts() : 1; }
  void close(const Sequence& /*sequence*/) override {}

  // A head starts from the model's hidden state, which lasts only until the next step.
  bool can_guess(const Sequence& sequence, int drafts) const override {
    return sequence.last_sample >= 0 && drafts < runner_.max_head_drafts();
  }

  void guess(std::span<DraftQuery> queries) override {
    std::vector<HeadQuery> asked;
    for (const DraftQuery& query : queries) {
      const Sequence& sequence = *query.sequence;
      asked.push_back({.sample = sequence.last_sample,
                       .tokens = query.tokens.last(1 + query.drafts),
                       .first_position = static_cast<int>(query.known().size()) - 1,
                       .pages = sequence.pages,
                       .state = sequence.state,
                       .sampling = &sequence.sampling,
                       .seed = sequence.seed,
                       .changes = query.changes});
    }
    auto query = queries.begin();
    for (const HeadGuess& guess : runner_.guess_with_head(asked))
      query++->guess = {guess.token, guess.confidence};
  }

 private:
  Runner& runner_;
};

}  // namespace baton::model
