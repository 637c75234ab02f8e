// Emulated streams. Their work runs as late as it may, when the host waits for it, so a missing wait shows.
//
// Three variables set the scene:
//   EMULATED_GPUS         how many there are
//   EMULATED_GPU_MIB      the memory of each
//   EMULATED_FAULT_FILE   whichever process removes this file has an illegal access in its next kernel
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace baton::emulator {

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

// Runs all that is queued.
cudaError_t finish(cudaStream_t stream);

// For the calls that a thread must not make while it records a graph.
void require_no_recording();

}  // namespace baton::emulator
