// CUDA IPC through the driver's virtual memory calls. The runtime's own IPC leaves it undefined what happens
// when the process that allocated the memory ends first. The driver's functions are looked up at run time, so
// that the module also loads where there is no driver.
#include "kernels/cuda/ipc.hpp"

#include <cuda.h>

#include "kernels/cuda/runtime.hpp"

namespace baton::kernels::cuda {
namespace {

template <class Function>
Function driver_function(const char* name) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr),
        "find the driver's functions");
  return reinterpret_cast<Function>(function);
}

// Calls a driver function, and gives whether it succeeded.
#define DRIVER_CALL(function, ...) \
  (driver_function<decltype(&function)>(#function)(__VA_ARGS__) == CUDA_SUCCESS)

constexpr auto by_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

CUmemAllocationProp shareable_on(int gpu) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
          .requestedHandleTypes = by_descriptor,
          .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu}};
}

// `bytes` rounded up to whole pages of the GPU, or 0 if the GPU cannot share memory.
std::size_t shareable_size(int gpu, std::size_t bytes) {
  const CUmemAllocationProp properties = shareable_on(gpu);
  std::size_t page = 0;
  if (!DRIVER_CALL(cuMemGetAllocationGranularity, &page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
    return 0;
  return (bytes + page - 1) / page * page;
}

// Takes the handle over. The mapping then keeps the memory alive.
Buffer map_handle(int gpu, CUmemGenericAllocationHandle handle, std::size_t size) {
  CUdeviceptr address = 0;
  const bool is_reserved = DRIVER_CALL(cuMemAddressReserve, &address, size, 0, 0, 0);
  const bool is_mapped = is_reserved && DRIVER_CALL(cuMemMap, address, size, 0, handle, 0);
  static_cast<void>(DRIVER_CALL(cuMemRelease, handle));
  if (!is_reserved) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
  Buffer memory(reinterpret_cast<std::byte*>(address), [=](std::byte*) {
    if (is_mapped) static_cast<void>(DRIVER_CALL(cuMemUnmap, address, size));
    static_cast<void>(DRIVER_CALL(cuMemAddressFree, address, size));
  });
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, gpu}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return is_mapped && DRIVER_CALL(cuMemSetAccess, address, size, &access, 1) ? std::move(memory) : nullptr;
}

}  // namespace

GpuDevice::Shared allocate_for_ipc(int gpu, std::size_t bytes) {
  const CUmemAllocationProp properties = shareable_on(gpu);
  const std::size_t size = shareable_size(gpu, bytes);
  CUmemGenericAllocationHandle handle = 0;
  if (size == 0 || !DRIVER_CALL(cuMemCreate, &handle, size, &properties, 0)) return {};
  GpuDevice::Shared shared;
  if (!DRIVER_CALL(cuMemExportToShareableHandle, &shared.descriptor, handle, by_descriptor, 0))
    shared.descriptor = -1;
  shared.memory = map_handle(gpu, handle, size);
  if (shared.descriptor < 0) shared.memory.reset();
  return shared;
}

Buffer map_from_ipc(int gpu, int descriptor, std::size_t bytes) {
  const std::size_t size = shareable_size(gpu, bytes);
  CUmemGenericAllocationHandle handle = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the driver takes a descriptor.
  void* number = reinterpret_cast<void*>(static_cast<std::uintptr_t>(descriptor));
  if (size == 0 || !DRIVER_CALL(cuMemImportFromShareableHandle, &handle, number, by_descriptor))
    return nullptr;
  return map_handle(gpu, handle, size);
}

}  // namespace baton::kernels::cuda
