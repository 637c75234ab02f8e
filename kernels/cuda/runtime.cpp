#include "kernels/cuda/runtime.hpp"

namespace baton::kernels::cuda {

Stream make_stream(bool urgent) {
  cudaStream_t stream = nullptr;
  // Lower is more urgent, and 0 is the default.
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? -1 : 0), "create a stream");
  return Stream(stream);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming), "create an event");
  return Event(event);
}

DeviceMemory allocate_on_device(std::size_t bytes) {
  void* memory = nullptr;
  if (bytes > 0)
    check(cudaMalloc(&memory, bytes), ("allocate " + std::to_string(bytes >> 20) + " MiB").c_str());
  return DeviceMemory(static_cast<std::byte*>(memory));
}

PinnedMemory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pin host memory");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

}  // namespace baton::kernels::cuda
