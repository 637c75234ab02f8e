// One seed's run: start, load and faults, healing, and shutdown.
#pragma once

#include <cstdint>

#include "actors/sim/checker.hpp"

namespace baton::sim {

// Throws BrokenPromise. With `trace`, prints every message. With `two_coordinators`, the cluster has an
// election, and a coordinator is deposed while it lives.
Tally run_seed(std::uint64_t seed, bool trace, bool two_coordinators);

}  // namespace baton::sim
