// Hopper's warpgroup MMA, in which four warps multiply their rows by one operand in shared memory while they
// go on with other work. It adds in the same way as mma_16x8x16, and takes `a` and leaves its sums in the
// same registers.
#pragma once

#include "kernels/cuda/intrinsics.cuh"

namespace baton::kernels::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

inline constexpr bool has_warpgroup_mma = true;

// Call it after finish_copies(), and before the barrier after which a warpgroup MMA reads the copied bytes.
__device__ inline void show_copies_to_warpgroup() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Waits for all of this warp's calls of start_warpgroup_mma() but the newest `Pending`. Until then their
// registers and shared memory are in use.
template <int Pending>
__device__ void finish_warpgroup_mma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a use of the sums across the calls around it.
template <int Tiles>
__device__ void hold_sums(float (&sums)[Tiles][4]) {
#pragma unroll
  for (int index = 0; index < 4 * Tiles; ++index)
    asm volatile("" : "+f"(sums[index / 4][index % 4])::"memory");
}

#define BATON_SUMS_4(tile) "+f"(sums[tile][0]), "+f"(sums[tile][1]), "+f"(sums[tile][2]), "+f"(sums[tile][3])
#define BATON_SUMS_16(tile) \
  BATON_SUMS_4(tile), BATON_SUMS_4(tile + 1), BATON_SUMS_4(tile + 2), BATON_SUMS_4(tile + 3)
#define BATON_SUMS_32(tile) BATON_SUMS_16(tile), BATON_SUMS_16(tile + 4)
#define BATON_FIRST_32                                                                              \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, " \
  "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31 "
#define BATON_SECOND_32                                                                             \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, " \
  "%51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63 "
#define BATON_WGMMA(shape, operands, ...)                                                       \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.bf16.bf16 " operands ", 1, 1, 1, 0;" \
               : __VA_ARGS__                                                                    \
               : "r"(a[step][0]), "r"(a[step][1]), "r"(a[step][2]), "r"(a[step][3]),            \
                 "l"(descriptor + 2 * step))

// sums += a * transpose(b) in bf16, over 64 columns in four steps. `b` has 8 rows of 128 bytes for each tile
// of the sums, laid out by swizzled_row() from an address that is aligned to 1,024 bytes.
template <int Tiles>
__device__ void start_warpgroup_mma(float (&sums)[Tiles][4], std::uint32_t (&a)[4][4], const std::byte* b) {
  // The address and the distance from one 8 rows to the next, both in units of 16 bytes; and the 128-byte
  // swizzle.
  const std::uint64_t descriptor = (shared_address(b) >> 4 & 0x3fff) | 1ULL << 16 | 64ULL << 32 | 1ULL << 62;
#pragma unroll
  for (int index = 0; index < 16; ++index) asm volatile("" : "+r"(a[index / 4][index % 4])::"memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    if constexpr (Tiles == 8) {
      BATON_WGMMA("m64n64k16", "{" BATON_FIRST_32 "}, {%32, %33, %34, %35}, %36", BATON_SUMS_32(0));
    } else {
      static_assert(Tiles == 16);
      BATON_WGMMA("m64n128k16", "{" BATON_FIRST_32 ", " BATON_SECOND_32 "}, {%64, %65, %66, %67}, %68",
                  BATON_SUMS_32(0), BATON_SUMS_32(8));
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

#else

inline constexpr bool has_warpgroup_mma = false;

// Declarations for other GPUs, where only discarded `if constexpr` branches name these functions.
__device__ void show_copies_to_warpgroup();
template <int Pending>
__device__ void finish_warpgroup_mma();
template <int Tiles>
__device__ void hold_sums(float (&sums)[Tiles][4]);
template <int Tiles>
__device__ void start_warpgroup_mma(float (&sums)[Tiles][4], std::uint32_t (&a)[4][4], const std::byte* b);

#endif

}  // namespace baton::kernels::cuda
