// The driver's calls for memory that processes share. A handle is the descriptor of a file in memory.
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string_view>

#include "tests/kernels/cuda/emulator/stream.hpp"

using namespace baton::emulator;

namespace {

CUresult done_if(bool condition) {
  return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

CUresult granularity(std::size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  *bytes = 2 << 20;
  return CUDA_SUCCESS;
}

CUresult create_memory(CUmemGenericAllocationHandle* handle, std::size_t bytes, const CUmemAllocationProp*,
                       unsigned long long) {
  const int file = memfd_create("emulated-gpu", MFD_CLOEXEC);
  *handle = file;
  return done_if(bytes % (2 << 20) == 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0);
}

CUresult export_memory(void* descriptor, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType,
                       unsigned long long) {
  return done_if((*static_cast<int*>(descriptor) = dup(static_cast<int>(handle))) >= 0);
}

CUresult import_memory(CUmemGenericAllocationHandle* handle, void* descriptor, CUmemAllocationHandleType) {
  if (setting("EMULATED_NO_PEER_ACCESS") != 0) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  std::fprintf(stderr, "emulator: another process's memory is mapped\n");
  *handle = dup(static_cast<int>(reinterpret_cast<std::uintptr_t>(descriptor)));
  return CUDA_SUCCESS;
}

CUresult release_memory(CUmemGenericAllocationHandle handle) {
  return done_if(close(static_cast<int>(handle)) == 0);
}

CUresult reserve_addresses(CUdeviceptr* address, std::size_t bytes, std::size_t, CUdeviceptr,
                           unsigned long long) {
  void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *address = reinterpret_cast<CUdeviceptr>(start);
  return done_if(start != MAP_FAILED);
}

CUresult map_memory(CUdeviceptr address, std::size_t bytes, std::size_t, CUmemGenericAllocationHandle handle,
                    unsigned long long) {
  const int file = static_cast<int>(handle);
  return done_if(lseek(file, 0, SEEK_END) == static_cast<off_t>(bytes) &&
                 mmap(pointer_to(address), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
}

CUresult allow_access(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc*, std::size_t) {
  return done_if(mprotect(pointer_to(address), bytes, PROT_READ | PROT_WRITE) == 0);
}

CUresult unmap_memory(CUdeviceptr address, std::size_t bytes) {
  return done_if(mprotect(pointer_to(address), bytes, PROT_NONE) == 0);
}

CUresult free_addresses(CUdeviceptr address, std::size_t bytes) {
  return done_if(munmap(pointer_to(address), bytes) == 0);
}

}  // namespace

// The cast holds each twin to the real function's type.
#define TWIN(name, twin) \
  { #name, reinterpret_cast < void*>(static_cast <decltype(&(name))>(twin)) }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
  static const std::map<std::string_view, void*> twins{TWIN(cuMemGetAllocationGranularity, granularity),
                                                       TWIN(cuMemCreate, create_memory),
                                                       TWIN(cuMemExportToShareableHandle, export_memory),
                                                       TWIN(cuMemImportFromShareableHandle, import_memory),
                                                       TWIN(cuMemRelease, release_memory),
                                                       TWIN(cuMemAddressReserve, reserve_addresses),
                                                       TWIN(cuMemMap, map_memory),
                                                       TWIN(cuMemSetAccess, allow_access),
                                                       TWIN(cuMemUnmap, unmap_memory),
                                                       TWIN(cuMemAddressFree, free_addresses)};
  *function = twins.at(name);
  return cudaSuccess;
}
