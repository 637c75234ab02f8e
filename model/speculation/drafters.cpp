#include "model/speculation/drafters.hpp"

namespace baton::model {
namespace {

constexpr double first_model_chance = 0.7;

// In guesses, for the rate that all sequences share.
constexpr double shared_memory = 256;
// In tokens that the model was not asked about. So a model that was given up gets another try in time.
constexpr double own_unasked_memory = 50;
constexpr double shared_unasked_memory = 2000;

DraftQuery next_token_of(const Sequence& sequence) {
  return {&sequence, sequence.tokens, sequence.drafts(), sequence.changes.back()};
}

}  // namespace

Choice Drafters::choice_of(const Drafter& drafter, const DraftQuery& answered, Record& record) {
  if (!answered.guess) return {};
  const auto [token, confidence] = *answered.guess;
  const LogitChanges* changes = answered.changes;
  if (changes != nullptr && changes->allowed && !changes->allowed->has(token)) return {};
  return {token, drafter.source(), record.of(drafter).chance(confidence)};
}

Choice Drafters::guess_freely(const Sequence& sequence) {
  Record& record = records_[&sequence];
  Choice best;
  for (Drafter* drafter : free_drafters_) {
    DraftQuery query = next_token_of(sequence);
    drafter->guess({&query, 1});
    best = std::ranges::max(best, choice_of(*drafter, query, record), {}, &Choice::chance);
  }
  return best;
}

std::vector<Choice> Drafters::guess_with_model(std::span<const Sequence* const> sequences) {
  std::vector<DraftQuery> queries;
  for (const Sequence* sequence : sequences) queries.push_back(next_token_of(*sequence));
  model_->guess(queries);
  std::vector<Choice> choices;
  for (const DraftQuery& query : queries) {
    Record& record = records_[query.sequence];
    record.model_guesses.push_back(query.guess);
    choices.push_back(choice_of(*model_, query, record));
  }
  return choices;
}

bool Drafters::can_ask_model(const Sequence& sequence, int drafts) {
  return model_ != nullptr && std::ssize(records_[&sequence].model_guesses) == drafts &&
         model_->can_guess(sequence, drafts);
}

double Drafters::chance_of_model(const Sequence& sequence) {
  return records_[&sequence].of_model.estimate(shared_rate_for(sequence).estimate(first_model_chance));
}

Choice Drafters::learn(const DraftQuery& query, int drafts, Token sampled) {
  Record& record = records_[query.sequence];
  HitRate& shared = shared_rate_for(*query.sequence);
  if (drafts < std::ssize(record.model_guesses) && record.model_guesses[drafts]) {
    const auto [token, confidence] = *record.model_guesses[drafts];
    record.of(*model_).note(confidence, token == sampled);
    record.of_model.note(token == sampled);
    shared.note(token == sampled, shared_memory);
  } else {
    record.of_model.fade(own_unasked_memory);
    shared.fade(shared_unasked_memory);
  }

  Choice best;
  for (Drafter* drafter : free_drafters_) {
    DraftQuery asked = query;
    drafter->guess({&asked, 1});
    drafter->learn(asked, sampled);
    const Choice choice = choice_of(*drafter, asked, record);
    if (choice.chance > 0) record.of(*drafter).note(asked.guess->confidence, choice.token == sampled);
    best = std::ranges::max(best, choice, {}, &Choice::chance);
  }
  return best;
}

// A group that never drafts, such as a prefill group, keeps no answers.
void Drafters::close(const Sequence& sequence) {
  if (records_.erase(&sequence) == 0) return;
  for (Drafter* drafter : free_drafters_) drafter->close(sequence);
  if (model_ != nullptr) model_->close(sequence);
}

}  // namespace baton::model
