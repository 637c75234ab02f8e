// One seed's run: start, load and faults, healing, and shutdown.
#pragma once

#include <cstdint>

#include "actors/sim/checker.hpp"

namespace baton::sim {

// Throws BrokenPromise. With `trace`, prints every message.
Tally run_seed(std::uint64_t seed, bool trace, Focus focus);

}  // namespace baton::sim
