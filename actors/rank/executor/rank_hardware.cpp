#include "actors/rank/executor/rank_hardware.hpp"

#include "actors/rank/executor/staging.hpp"
#include "actors/runtime/rank_socket.hpp"
#include "kernels/dummy/device.hpp"
#include "kernels/transport/shm_collective.hpp"
#include "kernels/transport/shm_link.hpp"
#include "kernels/transport/staged_collective.hpp"

namespace baton::actors {
namespace {

// In each of these functions, `gpu` is null on a CPU.

std::unique_ptr<kernels::RemoteCollective> open_collective(const msg::Process& self,
                                                           const Processors& processors,
                                                           const RankNetwork& network, model::Shard shard,
                                                           kernels::GpuDevice* gpu) {
  if (shard.tp == 1) return nullptr;
  if (gpu != nullptr && needs_nccl(processors.gpus))
    return kernels::make_nccl_collective(*gpu, shard.rank, shard.tp);
  auto on_host = kernels::make_shm_collective(
      open_rank_socket(network.socket_folder, self, Channel::collective), shard.rank, shard.tp);
  if (gpu == nullptr) return on_host;
  return std::make_unique<kernels::StagedCollective>(*gpu, std::move(on_host));
}

kernels::UcxMemory ucx_memory(kernels::GpuDevice* gpu) {
  if (gpu == nullptr) return {};
  if (kernels::ucx_moves_gpu_memory())
    return {.allocate = [gpu](std::size_t bytes) { return gpu->allocate(bytes); }, .on_gpu = true};
  return {.allocate = [gpu](std::size_t bytes) { return gpu->allocate_staging(bytes); }};
}

std::unique_ptr<kernels::KvLink> open_kv_link(const msg::Process& self, const RankNetwork& network,
                                              std::size_t buffer_bytes, kernels::GpuDevice* gpu) {
  if (network.uses_ucx)
    return kernels::make_ucx_link(buffer_bytes, staging_buffers, ucx_memory(gpu), network.ucx);
  return kernels::make_shm_link(open_rank_socket(network.socket_folder, self, Channel::kv),
                                {.buffer_bytes = buffer_bytes, .buffers = staging_buffers, .gpu = gpu});
}

}  // namespace

RankHardware open_hardware(const msg::Process& self, const Processors& processors, const RankNetwork& network,
                           model::Shard shard, std::size_t kv_buffer_bytes) {
  RankHardware hardware;
  if (processors.is_dummy) {
    hardware.device = kernels::make_dummy_device(processors.dummy_cost);
  } else if (processors.gpus.empty()) {
    hardware.device = kernels::make_cpu_device(processors.threads, processors.cpu_precision);
  } else {
    std::unique_ptr<kernels::GpuDevice> device =
        kernels::make_cuda_device(processors.gpus.at(shard.rank), processors.gpu_kernels);
    hardware.gpu = device.get();
    hardware.device = std::move(device);
  }
  hardware.collective = open_collective(self, processors, network, shard, hardware.gpu);
  hardware.link = open_kv_link(self, network, kv_buffer_bytes, hardware.gpu);
  return hardware;
}

}  // namespace baton::actors
