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
  bool is_stated = false;  // It is only planned for, and nothing but its GPUs is known.
};

inline bool could_use_gpus(const config::Group& group) {
  return group.device == "auto" || group.device == "cuda";
}

inline kernels::GpuKernels gpu_kernels_of(const config::Group& group) {
  return group.gpu_kernels == "scalar" ? kernels::GpuKernels::scalar : kernels::GpuKernels::fast;
}

// Looks for GPUs only if some group could use one.
Host this_host(const config::Config& config);

// Whether the host has an NVIDIA GPU, even one that this process cannot use.
bool has_nvidia_hardware();

// One with all the GPUs that the config could use, each of this size.
Host stated_host(const config::Config& config, std::uint64_t gpu_bytes);

}  // namespace baton::cli
