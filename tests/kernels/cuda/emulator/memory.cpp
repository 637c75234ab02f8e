// CUDA's memory and copies. Each allocation is the heap's, of its exact size, so ASan guards it.
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "tests/kernels/cuda/emulator/dry_run.hpp"
#include "tests/kernels/cuda/emulator/grid.hpp"
#include "tests/kernels/cuda/emulator/stream.hpp"

using namespace baton::emulator;

namespace {

enum class Kind { pageable, pinned, device };

struct Allocation {
  std::size_t bytes;
  Kind kind;
};

std::mutex mutex;
std::map<const std::byte*, Allocation, std::greater<>> allocations;

cudaError_t allocate(void** memory, std::size_t bytes, Kind kind) {
  require_no_recording();
  if (is_dry_run()) {
    *memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*memory == MAP_FAILED) return cudaErrorMemoryAllocation;
  } else {
    if (posix_memalign(memory, 256, bytes) != 0) return cudaErrorMemoryAllocation;
    std::memset(*memory, 0xff, std::min<std::size_t>(bytes, 1 << 20));
  }
  const std::scoped_lock lock(mutex);
  allocations[static_cast<std::byte*>(*memory)] = {bytes, kind};
  return cudaSuccess;
}

cudaError_t release(void* memory) {
  require_no_recording();
  const std::scoped_lock lock(mutex);
  require(allocations.erase(static_cast<std::byte*>(memory)) == 1, "memory is freed once");
  if (!is_dry_run()) std::free(memory);
  return cudaSuccess;
}

Kind kind_of(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(mutex);
  const auto before = allocations.lower_bound(byte);
  const bool is_inside = before != allocations.end() && byte < before->first + before->second.bytes;
  return is_inside ? before->second.kind : Kind::pageable;
}

}  // namespace

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, Kind::device);
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, Kind::pinned);
}

cudaError_t cudaFree(void* memory) {
  return release(memory);
}

cudaError_t cudaFreeHost(void* memory) {
  return release(memory);
}

cudaError_t cudaHostRegister(void* memory, std::size_t bytes, unsigned) {
  require_no_recording();
  const std::scoped_lock lock(mutex);
  std::fprintf(stderr, "emulator: %zu bytes are pinned\n", bytes);
  const bool is_new =
      allocations.try_emplace(static_cast<std::byte*>(memory), Allocation{bytes, Kind::pinned}).second;
  return is_new ? cudaSuccess : cudaErrorHostMemoryAlreadyRegistered;
}

cudaError_t cudaHostUnregister(void* memory) {
  require_no_recording();
  const std::scoped_lock lock(mutex);
  require(allocations.erase(static_cast<std::byte*>(memory)) == 1, "memory is unpinned once");
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t bytes, cudaStream_t stream) {
  if (is_dry_run()) return cudaSuccess;
  return enqueue(stream, [=] { std::memset(target, value, bytes); });
}

// Only pinned memory is copied asynchronously. Pageable memory has been read or written on return.
cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes, cudaMemcpyKind direction,
                            cudaStream_t stream) {
  const bool to_device = kind_of(target) == Kind::device;
  const bool from_device = kind_of(source) == Kind::device;
  if (direction == cudaMemcpyHostToDevice && (from_device || !to_device)) return cudaErrorInvalidValue;
  if (direction == cudaMemcpyDeviceToHost && (to_device || !from_device)) return cudaErrorInvalidValue;
  const cudaError_t status = enqueue(stream, [=] { std::memcpy(target, source, bytes); });
  return kind_of(target) == Kind::pageable || kind_of(source) == Kind::pageable ? finish(stream) : status;
}

cudaError_t cudaMemcpy2DAsync(void* target, std::size_t target_pitch, const void* source,
                              std::size_t source_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind direction, cudaStream_t stream) {
  cudaError_t status =
      width <= std::min(target_pitch, source_pitch) ? cudaSuccess : cudaErrorInvalidPitchValue;
  for (std::size_t row = 0; row < height && status == cudaSuccess && !is_dry_run(); ++row) {
    status =
        cudaMemcpyAsync(static_cast<std::byte*>(target) + row * target_pitch,
                        static_cast<const std::byte*>(source) + row * source_pitch, width, direction, stream);
  }
  return status;
}
