// Asks a model's draft head for a round of guesses, and samples them as a step would sample those positions.
#pragma once

#include <vector>

#include "model/forward/decoder.hpp"
#include "model/forward/logit_change_table.hpp"

namespace baton::model {

class HeadGuesser {
 public:
  // It borrows a step's plan, table of changes and results, which are free while the runner is idle.
  HeadGuesser(const Rank& rank, const Decoder& decoder, StepPlan& plan, LogitChangeTable& changes,
              kernels::SampleResult* results)
      : rank_(rank), decoder_(decoder), plan_(plan), changes_(changes), results_(results) {}

  // Call it for each step, with the number of its samples.
  void reset(int samples) { rounds_.reset(samples); }

  int max_drafts() const;
  // As Runner::guess_with_head().
  std::vector<HeadGuess> guess(std::span<const HeadQuery> queries, std::vector<float>* logits);

 private:
  void plan_samples(std::span<const HeadQuery> queries) const;
  void sample(std::span<float> logits_out) const;
  std::vector<HeadGuess> await_guesses() const;

  const Rank& rank_;
  const Decoder& decoder_;
  StepPlan& plan_;
  LogitChangeTable& changes_;
  kernels::SampleResult* results_;
  HeadRounds rounds_;
};

}  // namespace baton::model
