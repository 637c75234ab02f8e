// Puts the traces of all hosts on one clock: the clock of the front's node.
//
// A worker's trace holds each Welcome, which gives three times: when the Join was sent, when the roster
// answered, and when the answer arrived. The roster is assumed to have answered halfway through that round
// trip, so the error is at most half of the round trip.
#pragma once

#include <vector>

#include "actors/observe/trace/reader.hpp"

namespace baton::trace {

// Shifts the origins of the workers' segments. A worker that never joined in this trace keeps its own clock.
void align_clocks(std::vector<Segment>& segments);

}  // namespace baton::trace
