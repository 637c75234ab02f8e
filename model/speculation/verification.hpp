// Keeps the drafts that the model has agreed with, and takes the others back.
//
// The model samples after each draft just as it would without drafts, and a draft is kept only if it equals
// the sample before it. So drafts change how many tokens a step gives, and never which tokens.
#pragma once

#include "model/speculation/draft_choice.hpp"

namespace baton::model {

// Takes the tokens that were sampled for a decode row, the first of them for `position`. Replaces the row's
// drafts and its pending token with the tokens that stand, and returns how many those are.
int accept_drafts(Drafters& drafters, Sequence& sequence, std::size_t position,
                  std::span<const SampledToken> sampled, DraftStep& step);

// In its place, for a row with drafts that has overflowed. That may be a wrong draft's fault, so the row has
// to run again, and the sequence gets no more drafts.
void reject_drafts(Drafters& drafters, Sequence& sequence, std::size_t position);

}  // namespace baton::model
