// Reads each GPU's memory, utilization, power and temperature, through the driver's NVML if this host has it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace baton::monitor {

// A GPU may lack any of these.
struct GpuReading {
  std::optional<double> memory_used_bytes;
  std::optional<double> memory_bytes;
  std::optional<double> utilization;  // From 0 to 1.
  std::optional<double> watts;
  std::optional<double> celsius;
};

// Reads the GPUs with these UUIDs, in this order, or all GPUs if `uuids` is empty. UUIDs are needed because
// NVML numbers GPUs differently from CUDA, and ignores CUDA_VISIBLE_DEVICES. The call blocks for as long as
// the driver does.
std::vector<GpuReading> read_gpus(const std::vector<std::string>& uuids);

}  // namespace baton::monitor
