// The PTX intrinsics and the kernel launch: all that the kernels need of a GPU beyond CUDA's keywords,
// barriers and shuffles, except Hopper's warpgroup MMA. The tests put another file in the place of this one,
// and so run the same kernels on a CPU.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/runtime.hpp"
#include "kernels/ops/dtype.hpp"

namespace baton::kernels::cuda {

// From Hopper on, a kernel starts while the one before it still runs (programmatic dependent launch). That
// hides the time of a launch, and lets a GEMM fetch its first weights early. So every thread must call
// await_earlier_kernels() before it touches anything but weights.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments... arguments) {
  if (shape.is_empty()) return;
  static const int starts_early = [&] {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
    return attributes.ptxVersion >= 90 ? 1 : 0;
  }();
  if (shape.shared_bytes > default_shared_bytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes),
          "reserve shared memory");
  }
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      shape.blocks, dim3(shape.threads),   std::size_t(shape.shared_bytes), shape.stream,
      &early,       unsigned(starts_early)};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

// Waits until the earlier kernels have ended, and lets the next kernel start.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Aligned for the swizzled tiles of a warpgroup MMA, in a kernel that has no other shared memory.
__device__ inline std::byte* dynamic_shared_memory() {
  extern __shared__ __align__(1024) uint4 shared_memory[];
  return reinterpret_cast<std::byte*>(shared_memory);
}

__device__ inline std::uint32_t shared_address(const void* shared) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
}

// Reads the KV cache. A pointer to the cache may have passed through shared memory, and the compiler then no
// longer knows that it points to global memory.
template <class T>
__device__ T read_cache(const std::byte* address) {
  __builtin_assume(__isGlobal(address));
  return *reinterpret_cast<const T*>(address);
}

// All threads of each of `blocks` blocks call this. It returns true in the block that arrives last, where
// read_past_l1() then sees what the other blocks wrote before they arrived. `arrivals` starts and ends as 0.
__device__ inline bool is_last_to_arrive(std::uint32_t* arrivals, int blocks) {
  __threadfence();
  __syncthreads();
  const bool is_last = threadIdx.x == 0 && atomicInc(arrivals, blocks - 1) == blocks - 1;
  if (is_last) __threadfence();
  return __syncthreads_or(is_last) != 0;
}

__device__ inline float4 read_past_l1(const float4* address) {
  return __ldcg(address);
}

// Marks a branch that few iterations of a hot loop take. It does nothing, but the tests that count
// instructions in the machine code look for it.
__device__ inline void mark_rare_path() {
  asm volatile("pmevent 0;");
}

// pointer + count * unit, as one instruction. The compiler would use several instructions, or keep every sum
// in registers.
__device__ inline const std::byte* offset_by(const std::byte* pointer, std::uint32_t count,
                                             std::uint32_t unit) {
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(pointer) : "r"(count), "r"(unit));
  return pointer;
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

// left * right + addend for both halves at once, rounded once. Subnormals are kept. The default addend is -0,
// which changes nothing.
__device__ inline std::uint32_t multiply_bf16(std::uint32_t left, std::uint32_t right,
                                              std::uint32_t addend = 0x80008000) {
  std::uint32_t result = 0;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
  return result;
}

// Each hex digit of the selector picks a byte of the result: 0 to 3 are the word's bytes, 4 is zero, and 8 to
// B are the sign bits of the word's bytes, repeated.
__device__ inline std::uint32_t pick_bytes(std::uint32_t word, std::uint32_t selector) {
  std::uint32_t picked = 0;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(picked) : "r"(word), "r"(selector));
  return picked;
}

// (word & mask) | bits. With two constants, the compiler would take two instructions.
__device__ inline std::uint32_t mask_and_set(std::uint32_t word, std::uint32_t mask, std::uint32_t bits) {
  std::uint32_t result = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

__device__ inline float fast_exp2(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// c += a * b for a warp, where a is 16 by 16 and b is 16 by 8. With g = lane / 4 and t = lane % 4:
//   a[0] holds row g, columns 2t and 2t + 1; a[1] is 8 rows on, a[2] is 8 columns on, and a[3] is both.
//   b0 holds column g, rows 2t and 2t + 1; b1 is 8 rows on.
//   c[0] and c[1] are row g, columns 2t and 2t + 1; c[2] and c[3] are 8 rows on.
template <Dtype Type = Dtype::bf16>
__device__ void mma_16x8x16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
#define BATON_MMA(type)                                                 \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                  \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (Type == Dtype::f16) {
    BATON_MMA("f16");
  } else {
    BATON_MMA("bf16");
  }
#undef BATON_MMA
}

// Loads four 8 by 8 matrices of 16-bit values for a warp. Lane 8m + r names row r of matrix m, in shared
// memory. Each lane gets columns 2t and 2t + 1 of row g of each matrix, or of its transpose.
template <bool Transposed = false>
__device__ void load_matrices(std::uint32_t (&pairs)[4], const std::byte* row) {
#define BATON_LDMATRIX(suffix)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])             \
               : "r"(shared_address(row))                                                   \
               : "memory")
  if constexpr (Transposed) {
    BATON_LDMATRIX(".trans");
  } else {
    BATON_LDMATRIX("");
  }
#undef BATON_LDMATRIX
}

// Starts an asynchronous copy of 8 or 16 aligned bytes. If `exists` is false, it reads nothing and writes
// zeros.
template <int Bytes = 16>
__device__ void start_copy(std::byte* shared, const std::byte* global, bool exists = true) {
  const int read = exists ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(read)
                 : "memory");
  }
}

// Makes a group of the copies that this thread has started since its last call.
__device__ inline void group_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all of this thread's groups but the newest `Pending`. Other threads see the copied bytes after a
// barrier.
template <int Pending>
__device__ void finish_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace baton::kernels::cuda
