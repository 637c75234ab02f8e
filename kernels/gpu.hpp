// The entry points to NVIDIA GPUs. The CUDA and NCCL back ends are modules that load when first needed, so
// one program serves hosts with and without CUDA's libraries.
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
  std::string numerics_id;  // With the fast kernels.
  std::string uuid;         // As NVML writes it.
};

// The scalar kernels keep activations in f32 and use no tensor core. They are many times slower.
enum class GpuKernels : std::uint8_t { fast, scalar };

// What the choice of kernels adds to a numerics id.
inline const char* numerics_suffix(GpuKernels kernels) {
  return kernels == GpuKernels::scalar ? "+scalar" : "";
}

// The GPU memory that a rank uses beyond its own allocations: CUDA's context, scratch memory, graphs and
// NCCL.
inline constexpr std::size_t gpu_overhead_bytes = std::size_t{2} << 30;

class GpuDevice : public Device {
 public:
  // The cudaStream_t of its queue.
  virtual void* stream() const = 0;

  // Lets `gather` and `scatter` reach this host memory at full speed, until the result is destroyed.
  // The result is null if CUDA refuses.
  virtual Buffer pin(std::span<std::byte> memory) = 0;

  // GPU memory for CUDA IPC. It lasts until every process has released it, so the process that allocated it
  // may die while another reads it.
  struct Shared {
    Buffer memory;        // Null if this GPU cannot share memory.
    int descriptor = -1;  // The caller must close it.
  };
  virtual Shared allocate_shared(std::size_t bytes) = 0;
  // Maps another process's Shared memory. Null unless the descriptor is for that many bytes, on a GPU that
  // this GPU can read.
  virtual Buffer map_shared(int descriptor, std::size_t bytes) = 0;

  // Queues the sum of `count` arrays, which lie `stride` floats apart. `count` is a power of two, and the
  // arrays are added as a balanced tree.
  virtual void add_parts(const float* parts, int count, std::size_t stride, std::span<float> sum) = 0;
};

// Each of these throws std::runtime_error with a reason for the user, such as a missing driver or library.
std::vector<Gpu> find_gpus();  // At least one GPU, in CUDA's order.
std::unique_ptr<GpuDevice> make_cuda_device(int gpu, GpuKernels kernels = GpuKernels::fast);
void require_nccl();
// Every rank has a GPU of its own. The device must outlive the collective.
std::unique_ptr<RemoteCollective> make_nccl_collective(GpuDevice& device, int rank, int size);

// What the modules export.
extern "C" {
void baton_find_gpus(std::vector<Gpu>& gpus);
GpuDevice* baton_make_cuda_device(int gpu, GpuKernels kernels);
RemoteCollective* baton_make_nccl_collective(GpuDevice& device, int rank, int size);
}

}  // namespace baton::kernels
