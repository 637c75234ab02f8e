// GPU memory that processes share through a file descriptor. GpuDevice says what each call promises.
#pragma once

#include "kernels/gpu.hpp"

namespace baton::kernels::cuda {

GpuDevice::Shared allocate_for_ipc(int gpu, std::size_t bytes);
Buffer map_from_ipc(int gpu, int descriptor, std::size_t bytes);

}  // namespace baton::kernels::cuda
