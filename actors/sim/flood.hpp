// Checks that tenants share an overloaded cluster fairly, by what their clients get.
#pragma once

#include "actors/sim/simulation.hpp"

namespace baton::sim {

// For a scenario with `is_flood`. Its first tenant floods. The second either stays within its share, and must
// then hardly notice, or floods too, and the two must then get tokens by their weights.
void play_flood(Simulation& simulation);

// The second of those, with requests of this size.
void demand_tokens_by_weight(Simulation& simulation, int prompt_tokens, int answer_tokens);

}  // namespace baton::sim
