// A benchmark's workload: when each client arrives, and how many tokens it asks for.
#pragma once

#include <cstdint>
#include <vector>

#include "actors/cli/bench/options.hpp"

namespace baton::bench {

struct Arrival {
  double at = 0;  // Seconds from the start of the run.
  int prompt_tokens = 0;
  int output_tokens = 0;
  std::vector<std::uint64_t> blocks;  // A trace's ids for the prompt's blocks. Equal ids give equal text.
};

struct Workload {
  std::vector<Arrival> arrivals;  // In order of time. In a closed loop, only each client's first arrival.
  std::vector<Phase> phases;      // Empty unless arrivals are Poisson.
  double seconds = 0;             // How long arrivals go on, if that is known in advance.
};

// Throws, with a message for the user, if the trace is bad or there would be no arrival or too many.
Workload plan_workload(const Options& options);

// The lengths of a synthetic arrival depend on the seed and its number alone.
Arrival draw_arrival(const Options& options, int number, double at);

}  // namespace baton::bench
