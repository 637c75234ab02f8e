#include "model/speculation/verification.hpp"

namespace baton::model {
namespace {

void take_back(Sequence& sequence, std::size_t length) {
  sequence.logits_processor.rewind(sequence.tokens, length);
  sequence.tokens.resize(length);
}

}  // namespace

// Without drafts, a GPU may have begun the sequence's next step, and replaced its `changes`. With a grammar
// it waits.
int accept_drafts(Drafters& drafters, Sequence& sequence, std::size_t position,
                  std::span<const SampledToken> sampled, DraftStep& step) {
  const bool has_grammar = sequence.logits_processor.filter() != nullptr;
  int accepted = 0;
  for (;; ++accepted) {
    const Token token = sampled[accepted].token;
    const DraftQuery query{.sequence = &sequence,
                           .tokens = std::span(sequence.tokens).first(position + accepted),
                           .changes = has_grammar ? sequence.changes[accepted] : nullptr};
    const Choice free_guess = drafters.learn(query, accepted, token);
    if (!step.may_draft && sequence.may_draft) step.profit += missed_profit(free_guess, token, step);
    if (accepted + 1 == std::ssize(sampled) || sequence.tokens[position + accepted] != token) break;
    step.counts[static_cast<int>(sequence.draft_sources[accepted])].accepted += 1;
    step.profit += 1.0 / step.rows;
  }
  drafters.end_step(sequence);
  if (accepted + 1 < std::ssize(sampled)) {
    take_back(sequence, position + accepted);
    sequence.tokens.emplace_back();
  }
  sequence.tokens[position + accepted] = sampled[accepted].token;
  constexpr double remembered_steps = 8;
  sequence.tokens_per_step += (accepted + 1 - sequence.tokens_per_step) / remembered_steps;
  return accepted + 1;
}

void reject_drafts(Drafters& drafters, Sequence& sequence, std::size_t position) {
  drafters.end_step(sequence);
  sequence.may_draft = false;
  take_back(sequence, position);
}

}  // namespace baton::model
