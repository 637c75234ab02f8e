// CUDA's runtime, with errors as exceptions and handles that free themselves.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace baton::kernels::cuda {

// Most errors leave the process's context unusable, so none is handled: the rank ends, and is restarted.
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA could not ") + action + ": " + cudaGetErrorString(status));
}

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using DeviceMemory = Owned<std::byte*, cudaFree>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

// The stream never waits for CUDA's default stream. An urgent stream's blocks run before the waiting blocks
// of other streams.
Stream make_stream(bool urgent);

// A thread that waits for this event sleeps, and does not spin.
Event make_event();

DeviceMemory allocate_on_device(std::size_t bytes);
PinnedMemory allocate_pinned(std::size_t bytes);

// A word of pinned host memory that kernels write. It starts as 0.
class PinnedWord {
 public:
  PinnedWord() { *address() = 0; }

  std::uint64_t* address() const { return reinterpret_cast<std::uint64_t*>(memory_.get()); }
  std::uint64_t read() const { return __atomic_load_n(address(), __ATOMIC_ACQUIRE); }

 private:
  PinnedMemory memory_ = allocate_pinned(sizeof(std::uint64_t));
};

// A kernel must ask for dynamic shared memory beyond `default_shared_bytes`. Every supported GPU allows
// `most_shared_bytes`.
inline constexpr int default_shared_bytes = 48 << 10;
inline constexpr int most_shared_bytes = 99 << 10;

struct LaunchShape {
  cudaStream_t stream = nullptr;
  dim3 blocks;
  int threads = 0;
  int shared_bytes = 0;

  // A rank may have no heads at all.
  bool is_empty() const { return blocks.x == 0 || blocks.y == 0 || blocks.z == 0; }
};

}  // namespace baton::kernels::cuda
