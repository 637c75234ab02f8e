// Sends a trace's clients through the simulator, at the recorded step times, under another config.
#pragma once

#include <string>
#include <vector>

#include "actors/sim/history.hpp"
#include "config/config.hpp"
#include "messages/cache.pb.h"

namespace baton::trace {

// Throws std::runtime_error if the trace has no request or no step.
History simulate(const History& recorded, int recorded_page_tokens, const config::Config& config,
                 const std::vector<msg::GroupShape>& groups, const msg::TierShape& tiers);

// The two outcomes side by side.
std::string compare_outcomes(const History& recorded, const History& predicted, bool as_json);

}  // namespace baton::trace
