// The memory, CPU cores and GPUs that baton may use on this host, within the limits of its affinity mask and
// its cgroup.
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
  std::vector<int> core_numbers{0};  // Those in the affinity mask. A cgroup's quota can make `cores` fewer.
  std::uint64_t machine = 0;         // The same for all processes and containers on one kernel.
  std::vector<kernels::Gpu> gpus;
  std::string why_no_gpu;  // Empty if the host has GPUs, or if baton did not look for any.
  bool is_stated = false;  // The host is hypothetical: a plan is made for it, and only its GPUs are known.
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

// A hypothetical host with all the GPUs that the config could use, each with `gpu_bytes` of memory.
Host stated_host(const config::Config& config, std::uint64_t gpu_bytes);

}  // namespace baton::cli
