// Runs a kernel's threads as fibers, one block at a time.
//
// Each warp runs as far as it can before the next starts, and every other block takes its warps and lanes in
// reverse. So a missing barrier shows as a wrong result.
#pragma once

#include <vector_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace baton::emulator {

// Ends the process. For what a GPU would leave undefined.
void require(bool condition, const char* rule);

// With a stride it runs only every so many blocks, counting back from the last.
void run_grid(dim3 blocks, int threads, int shared_bytes, const std::function<void()>& kernel,
              std::size_t stride = 1);

// ---- For a kernel's threads

void wait_for_block();

// Waits for the whole warp, and returns what each lane brought. It is valid until this lane's next call.
using Registers = std::array<std::uint32_t, 10>;
const std::array<Registers, 32>& meet_warp(const Registers& own);

// The same, where one lane can do all the warp's work: the last to arrive calls `work`, which may change what
// each brought. Returns this lane's.
using Warp = std::array<Registers, 32>;
const Registers& work_as_warp(const Registers& own, void (*work)(Warp&));

// Every thread must call it, since on a GPU its kernel may start before the one before it has ended.
void await_earlier_kernels();

// Starts out as NaN.
std::byte* shared_memory();

// The target is NaN from now until this thread finishes the copy's group. A null source gives zeros.
void start_copy(std::byte* target, const std::byte* source, std::size_t bytes);
void group_copies();
void finish_copies(int pending_groups);

}  // namespace baton::emulator
