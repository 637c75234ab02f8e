// All that the kernels need of a GPU beyond CUDA's keywords, barriers and shuffles. The tests put another
// file in the place of this one, and so run the same kernels on a CPU.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/runtime.hpp"

namespace baton::kernels::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments... arguments) {
  if (shape.is_empty()) return;
  if (shape.shared_bytes > default_shared_bytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes),
          "reserve shared memory");
  }
  const cudaLaunchConfig_t config{shape.blocks, dim3(shape.threads), std::size_t(shape.shared_bytes),
                                  shape.stream};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

__device__ inline std::byte* dynamic_shared_memory() {
  extern __shared__ uint4 shared_memory[];
  return reinterpret_cast<std::byte*>(shared_memory);
}

// In a pair of 16-bit values, the first is in the low half.
__device__ inline std::uint32_t pack_bf16(float first, float second) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
  return pair.x | std::uint32_t{pair.y} << 16;
}

__device__ inline std::uint32_t pack_f16(float first, float second) {
  const __half2_raw pair = __floats2half2_rn(first, second);
  return pair.x | std::uint32_t{pair.y} << 16;
}

__device__ inline float widen_f16(std::uint16_t bits) {
  return __half2float(__ushort_as_half(bits));
}

// Both halves at once. Subnormals are kept.
__device__ inline std::uint32_t multiply_bf16(std::uint32_t left, std::uint32_t right) {
  constexpr std::uint32_t negative_zeros = 0x80008000;
  std::uint32_t product = 0;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(left), "r"(right), "r"(negative_zeros));
  return product;
}

__device__ inline float fast_exp2(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// c += a * b for a warp, where a is 16 by 16 and b is 16 by 8, in bf16. With g = lane / 4 and t = lane % 4:
//   a[0] holds row g, columns 2t and 2t + 1; a[1] is 8 rows on, a[2] is 8 columns on, and a[3] is both.
//   b0 holds column g, rows 2t and 2t + 1; b1 is 8 rows on.
//   c[0] and c[1] are row g, columns 2t and 2t + 1; c[2] and c[3] are 8 rows on.
__device__ inline void mma_16x8x16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                   std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Starts to copy 16 aligned bytes.
__device__ inline void start_copy(std::byte* shared, const std::byte* global) {
  const auto target = static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target),
               "l"(__cvta_generic_to_global(global))
               : "memory");
}

// Waits for this thread's copies. Other threads see them after a barrier.
__device__ inline void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

}  // namespace baton::kernels::cuda
