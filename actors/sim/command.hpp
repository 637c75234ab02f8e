// `baton sim`: runs seeds until one breaks a promise.
#pragma once

#include <cstdint>

namespace baton::sim {

struct Options {
  std::uint64_t seed = 1;  // The first.
  std::uint64_t seeds = 1;
  bool trace = false;
  bool two_coordinators = false;
  bool tenants = false;
};

// Returns the exit status.
int run(const Options& options);

}  // namespace baton::sim
