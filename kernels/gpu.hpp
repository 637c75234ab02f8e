// NVIDIA GPUs. Their back end and NCCL's are modules that load when first needed, so one program serves hosts
// with and without CUDA's libraries.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "kernels/collective.hpp"
#include "kernels/device.hpp"

namespace baton::kernels {

struct Gpu {
  std::string name;
  std::size_t memory_bytes = 0;
  std::string numerics_id;
};

// What a rank takes of its GPU beyond what it allocates: CUDA's context, scratch memory, graphs and NCCL.
inline constexpr std::size_t gpu_overhead_bytes = std::size_t{2} << 30;

class GpuDevice : public Device {
 public:
  // The cudaStream_t of its queue.
  virtual void* stream() const = 0;

  // Lets `gather` and `scatter` reach this host memory at full speed, until the result is destroyed.
  virtual Buffer pin(std::span<std::byte> memory) = 0;
};

// Each of these throws std::runtime_error with the plain reason, such as a missing driver or library.
std::vector<Gpu> find_gpus();  // One or more, by CUDA's numbers.
std::unique_ptr<GpuDevice> make_cuda_device(int gpu);
void require_nccl();
// Every rank has a GPU of its own. The device must outlive the collective.
std::unique_ptr<RemoteCollective> make_nccl_collective(GpuDevice& device, int rank, int size);

// What the modules export.
extern "C" {
void baton_find_gpus(std::vector<Gpu>& gpus);
GpuDevice* baton_make_cuda_device(int gpu);
RemoteCollective* baton_make_nccl_collective(GpuDevice& device, int rank, int size);
}

}  // namespace baton::kernels
