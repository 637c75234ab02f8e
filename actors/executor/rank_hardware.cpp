#include "actors/executor/rank_hardware.hpp"

#include "kernels/dummy_device.hpp"
#include "kernels/gpu.hpp"
#include "kernels/staged_collective.hpp"
#include "kernels/transport/ucx_collective.hpp"

namespace baton::actors {
namespace {

std::unique_ptr<kernels::RemoteCollective> host_collective(model::Shard shard) {
  return shard.tp == 1 ? nullptr : std::make_unique<kernels::UcxCollective>(shard.rank, shard.tp);
}

std::unique_ptr<kernels::RemoteCollective> gpu_collective(kernels::GpuDevice& device,
                                                          const std::vector<int>& gpus, model::Shard shard) {
  if (shard.tp == 1) return nullptr;
  if (needs_nccl(gpus)) return kernels::make_nccl_collective(device, shard.rank, shard.tp);
  return std::make_unique<kernels::StagedCollective>(device, host_collective(shard));
}

kernels::KvMemory gpu_staging(kernels::Device& device) {
  if (kernels::ucx_moves_gpu_memory()) {
    return {.allocate = [&device](std::size_t bytes) { return device.allocate(bytes); }, .on_gpu = true};
  }
  return {.allocate = [&device](std::size_t bytes) { return device.allocate_staging(bytes); }};
}

}  // namespace

RankHardware open_hardware(const Processors& processors, model::Shard shard) {
  if (processors.is_dummy) {
    return {kernels::make_dummy_device(processors.dummy_step_time), host_collective(shard)};
  }
  if (processors.gpus.empty()) return {kernels::make_cpu_device(processors.threads), host_collective(shard)};
  std::unique_ptr<kernels::GpuDevice> device = kernels::make_cuda_device(processors.gpus.at(shard.rank));
  RankHardware hardware{.collective = gpu_collective(*device, processors.gpus, shard),
                        .staging = gpu_staging(*device)};
  hardware.device = std::move(device);
  return hardware;
}

}  // namespace baton::actors
