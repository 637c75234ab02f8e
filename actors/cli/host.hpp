// What this host gives baton, within the limits that its affinity mask and its cgroup set.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "kernels/gpu.hpp"

namespace baton::cli {

struct Host {
  std::uint64_t memory_bytes = 0;
  int cores = 1;
  std::vector<kernels::Gpu> gpus;
  std::string why_no_gpu;  // Empty if there are some, or none was looked for.
};

// Looks for GPUs only if some group could use one.
Host this_host(const config::Config& config);

}  // namespace baton::cli
