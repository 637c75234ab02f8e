// What this host gives baton, within the limits that its affinity mask and its cgroup set.
#pragma once

#include <cstdint>

namespace baton::cli {

struct Host {
  std::uint64_t memory_bytes = 0;
  int cores = 1;
};

Host this_host();

}  // namespace baton::cli
