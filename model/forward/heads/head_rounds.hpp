// Follows the sequences through the rounds in which a draft head is asked for one draft after another.
#pragma once

#include <vector>

#include "model/forward/step/head_query.hpp"

namespace baton::model {

struct HeadRound {
  std::span<const HeadQuery> queries;
  int depth = 0;  // How many drafts each query has so far.
  // For each query, its sequence's index in the round of depth 0, and in the round before this one.
  std::vector<std::int32_t> first_indices;
  std::vector<std::int32_t> last_indices;

  int size() const { return static_cast<int>(queries.size()); }
};

class HeadRounds {
 public:
  // Call it for each step, with the number of its samples.
  void reset(int samples);

  // Throws std::invalid_argument unless the queries, of which there are some, start a new series of rounds or
  // go on from the last round.
  const HeadRound& next(std::span<const HeadQuery> queries);

 private:
  int step_samples_ = 0;
  HeadRound last_;
  std::vector<int> last_samples_;  // Of the last round's queries, which may be gone.
};

}  // namespace baton::model
