// Chooses a rank's device, its collective, and the link that carries its KV.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <vector>

#include "kernels/collective.hpp"
#include "kernels/dummy/device.hpp"
#include "kernels/gpu.hpp"
#include "kernels/transport/ucx_link.hpp"
#include "messages/base.pb.h"
#include "model/spec/shard.hpp"

namespace baton::actors {

// The CPU threads or the GPUs that a group computes on.
struct Processors {
  int threads = 1;  // For each rank, on a CPU.
  kernels::Precision cpu_precision = kernels::Precision::f32;
  std::vector<int> gpus;  // By rank. None on a CPU.
  kernels::GpuKernels gpu_kernels = kernels::GpuKernels::fast;
  bool is_dummy = false;
  kernels::DummyCost dummy_cost;
};

// NCCL needs a separate GPU for each rank.
inline bool needs_nccl(const std::vector<int>& gpus) {
  return gpus.size() > 1 && std::set(gpus.begin(), gpus.end()).size() == gpus.size();
}

// How a rank reaches other ranks.
struct RankNetwork {
  std::filesystem::path socket_folder;
  // Send KV over UCX. Otherwise KV goes through shared memory, and between hosts through the nodes' TLS
  // tunnels.
  bool uses_ucx = false;
  kernels::UcxNetwork ucx;
};

struct RankHardware {
  std::unique_ptr<kernels::Device> device;
  kernels::GpuDevice* gpu = nullptr;                      // The same device, if it is a GPU.
  std::unique_ptr<kernels::RemoteCollective> collective;  // Null when the group has one rank.
  std::unique_ptr<kernels::KvLink> link;
};

RankHardware open_hardware(const msg::Process& self, const Processors& processors, const RankNetwork& network,
                           model::Shard shard, std::size_t kv_buffer_bytes);

}  // namespace baton::actors
