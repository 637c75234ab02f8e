// Lending: a decode group prefills a prompt itself, if the prompt would otherwise be refused because prefill
// is busy. Its leader keeps the steps within max_token_gap (see actors/rank/lent_chunk.hpp).
//
// A group may lend if it shares no device or core with another group, and has the numerics of a prefill
// group, so that an answer does not depend on where it was prefilled.
#pragma once

#include <optional>
#include <span>

#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

struct LendingTerms {
  Duration max_token_gap{};
  Duration allowed_wait{};   // For the lender's other prompts.
  Duration allowed_delay{};  // Of the first token, by that wait and the lender's slower pace together.
  double typical_answer = 0;
};

// The decode group that would get through the prompt first. There is one option for each group that is up.
std::optional<Option> choose_lender(std::span<const Option> options, const Capabilities& needs,
                                    const LendingTerms& terms);

}  // namespace baton::actors
