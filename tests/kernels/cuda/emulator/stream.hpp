// Emulated streams. Their work runs as late as it may, when the host waits for it, so a missing wait shows.
//
// These variables set the scene:
//   EMULATED_GPUS             how many there are
//   EMULATED_GPU_MIB          the memory of each
//   EMULATED_SMS              its multiprocessors. With the default of 1, small batches get large tiles.
//   EMULATED_DRY_RUN          a file: see dry_run.hpp
//   EMULATED_FAULT_FILE       whichever process removes this file has an illegal access in its next kernel
//   EMULATED_HANG_FILE        the same, for a kernel that never ends
//   EMULATED_WRONG_MMA        1: the tensor cores leave out a column
//   EMULATED_BLAS_SPLITS      1: cuBLASLt sums each row in two halves. 2: it does so only in a graph.
//   EMULATED_NCCL_FAILS       1: NCCL cannot form a group
//   EMULATED_NO_PEER_ACCESS   1: no process can map the GPU memory of another
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace baton::emulator {

int setting(const char* name, int otherwise = 0);

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

// Runs all that is queued.
cudaError_t finish(cudaStream_t stream);

bool records_graph();
// For the calls that a thread must not make while it records a graph.
void require_no_recording();

}  // namespace baton::emulator
