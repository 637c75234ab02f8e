// Puts the traces of all hosts on one clock, that of the front's node.
//
// A worker's trace holds each Welcome, with when its Join left, when the roster answered, and when the answer
// came. The roster answered halfway through, give or take half of that round trip.
#pragma once

#include <vector>

#include "actors/observe/trace/reader.hpp"

namespace baton::trace {

// Moves the origins of the workers' segments. One that never joined in this trace keeps its own.
void align_clocks(std::vector<Segment>& segments);

}  // namespace baton::trace
