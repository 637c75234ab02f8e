// Describes a run in words, for a terminal.
#pragma once

#include <string>

#include "actors/cli/bench/summary.hpp"

namespace baton::bench {

// Such as "12 completed, 3 gave up". Leaves out the outcomes that did not occur.
std::string describe_counts(const ByOutcome<int>& counts);

std::string describe_run(const Result& result, const Summary& summary);

}  // namespace baton::bench
