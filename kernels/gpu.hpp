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
  std::string numerics_id;  // With the fast kernels.
  std::string uuid;         // As NVML writes it.
};

// The scalar kernels keep activations in f32 and use no tensor core. They are many times slower.
enum class GpuKernels : std::uint8_t { fast, scalar };

// What they add to a numerics id.
inline const char* numerics_suffix(GpuKernels kernels) {
  return kernels == GpuKernels::scalar ? "+scalar" : "";
}

// What a rank takes of its GPU beyond what it allocates: CUDA's context, scratch memory, graphs and NCCL.
inline constexpr std::size_t gpu_overhead_bytes = std::size_t{2} << 30;

class GpuDevice : public Device {
 public:
  // The cudaStream_t of its queue.
  virtual void* stream() const = 0;

  // Lets `gather` and `scatter` reach this host memory at full speed, until the result is destroyed.
  // The result is null if CUDA refuses.
  virtual Buffer pin(std::span<std::byte> memory) = 0;

  // For CUDA IPC. Memory lasts until every process has let go of it, so its maker may die while another reads
  // it.
  struct Shared {
    Buffer memory;        // Null if this GPU cannot share any.
    int descriptor = -1;  // The caller's to close.
  };
  virtual Shared allocate_shared(std::size_t bytes) = 0;
  // Null if the descriptor is not of that many bytes, on a GPU that this one can read.
  virtual Buffer map_shared(int descriptor, std::size_t bytes) = 0;

  // Queues sum = the balanced tree over a power of two of equal parts, which lie `stride` floats apart.
  virtual void add_parts(const float* parts, int count, std::size_t stride, std::span<float> sum) = 0;
};

// Each of these throws std::runtime_error with the plain reason, such as a missing driver or library.
std::vector<Gpu> find_gpus();  // One or more, by CUDA's numbers.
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
