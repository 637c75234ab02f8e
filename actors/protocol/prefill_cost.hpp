// The time that prompts take, by the cost that a group reports. The admission queue and the leaders share
// these.
#pragma once

#include "actors/protocol/time.hpp"
#include "messages/group.pb.h"

namespace baton::actors {

// The time of the `tokens` prompt tokens that end at position `end`, without the fixed time of their steps.
inline double token_seconds(const msg::PrefillCost& cost, int tokens, int end) {
  return tokens * (cost.token() + cost.position() * (end - tokens / 2.0));
}

// The same in full steps. A short prompt shares a step with others, and so pays only for its part of one.
inline double prefill_seconds(const msg::PrefillCost& cost, int chunk_tokens, int tokens, int end) {
  return cost.step() * tokens / chunk_tokens + token_seconds(cost, tokens, end);
}

// The longest gap between two tokens that a lending group plans for. The rest of the limit is for errors in
// the plan.
inline double planned_gap_seconds(Duration max_token_gap) {
  return 0.85 * in_seconds(max_token_gap);
}

// The length of its steps. A stream that is handed off as a step begins waits for that step, and then for a
// plain one.
inline double lent_step_seconds(const msg::PrefillCost& cost, Duration max_token_gap) {
  return planned_gap_seconds(max_token_gap) - cost.step();
}

}  // namespace baton::actors
