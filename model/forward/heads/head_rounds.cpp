#include "model/forward/heads/head_rounds.hpp"

#include <algorithm>
#include <stdexcept>

namespace baton::model {

void HeadRounds::reset(int samples) {
  step_samples_ = samples;
  last_samples_.clear();
}

const HeadRound& HeadRounds::next(std::span<const HeadQuery> queries) {
  HeadRound round{queries, static_cast<int>(queries.front().tokens.size()) - 1};
  std::vector<int> samples;
  auto earlier = last_samples_.begin();
  for (const HeadQuery& query : queries) {
    if (query.sample < 0 || query.sample >= step_samples_ || query.first_position < 1)
      throw std::invalid_argument("a query follows no sample of the last step");
    if (std::ssize(query.tokens) != round.depth + 1)
      throw std::invalid_argument("the queries of a round have different numbers of tokens");
    if (round.depth == 0) {
      round.first_indices.push_back(static_cast<int>(samples.size()));
    } else {
      earlier = std::find(earlier, last_samples_.end(), query.sample);
      if (earlier == last_samples_.end() || round.depth != last_.depth + 1)
        throw std::invalid_argument("a query with drafts does not go on from the last round");
      round.last_indices.push_back(static_cast<int>(earlier++ - last_samples_.begin()));
      round.first_indices.push_back(last_.first_indices[round.last_indices.back()]);
    }
    samples.push_back(query.sample);
  }
  last_samples_ = std::move(samples);
  last_ = std::move(round);
  return last_;
}

}  // namespace baton::model
