// Who arrives when, and how much each asks for.
#pragma once

#include <cstdint>
#include <vector>

#include "actors/cli/bench/options.hpp"

namespace baton::bench {

struct Arrival {
  double at = 0;  // Seconds from the start of the run.
  int prompt_tokens = 0;
  int output_tokens = 0;
  std::vector<std::uint64_t> blocks;  // A trace's ids for the pieces of the prompt. Equal ids, equal pieces.
};

struct Workload {
  std::vector<Arrival> arrivals;  // In order of time. In a closed loop, each client's first.
  std::vector<Phase> phases;      // Empty unless arrivals are Poisson.
  double seconds = 0;             // How long arrivals go on, if that is known in advance.
};

// Throws, with a message for the user, if the trace is bad or there would be no arrival or too many.
Workload plan_workload(const Options& options);

// The lengths of a synthetic arrival depend on the seed and its number alone.
Arrival draw_arrival(const Options& options, int number, double at);

}  // namespace baton::bench
