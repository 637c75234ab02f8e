// The simulator's draft model. It works out the toy model's next token, and spoils a share of its guesses.
#pragma once

#include "actors/sim/toy_model.hpp"
#include "model/speculation/drafter.hpp"

namespace baton::sim {

class ToyDrafter final : public model::ModelDrafter {
 public:
  explicit ToyDrafter(const ToyModel& toy) : toy_(toy) {}

  model::DraftSource source() const override { return model::DraftSource::draft_model; }
  bool can_guess(const model::Sequence& /*sequence*/, int /*drafts*/) const override {
    return toy_.draft_accuracy > 0;
  }
  void close(const model::Sequence& /*sequence*/) override {}

  void guess(std::span<model::DraftQuery> queries) override {
    for (model::DraftQuery& query : queries) {
      std::uint64_t sum = 0;
      for (int position = 0; position < std::ssize(query.tokens); ++position)
        sum += toy_.read_all(query.tokens[position], position);
      const bool is_right = static_cast<double>(mix(sum) % 1000) < 1000 * toy_.draft_accuracy;
      query.guess = {ToyModel::sample(sum, query.sequence->seed) ^ (is_right ? 0 : 1), toy_.draft_confidence};
    }
  }

 private:
  const ToyModel& toy_;
};

}  // namespace baton::sim
