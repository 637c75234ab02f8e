// Takes the place of kernels/cuda/intrinsics.cuh, and of what nvcc builds in.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/cuda/runtime.hpp"
#include "kernels/ops/dtype.hpp"
#include "tests/kernels/cuda/emulator/dry_run.hpp"
#include "tests/kernels/cuda/emulator/grid.hpp"
#include "tests/kernels/cuda/emulator/stream.hpp"
#include "tests/kernels/cuda/emulator/tensor_cores.hpp"

#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

namespace baton::kernels::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments... arguments) {
  if (shape.is_empty()) return;
  emulator::require(shape.threads > 0 && shape.threads % 32 == 0 && shape.threads <= 1024,
                    "a block is 1 to 32 warps");
  emulator::require(shape.blocks.y <= 65535 && shape.blocks.z <= 65535, "only a grid's x may pass 65,535");
  emulator::require(shape.shared_bytes <= most_shared_bytes, "a block has at most 99 KiB of shared memory");
  const auto run = [=] {
    const auto thread = [&] { kernel(arguments...); };
    if (emulator::is_dry_run())
      return emulator::count_launch(reinterpret_cast<void*>(kernel), shape, emulator::need_of(arguments...),
                                    thread);
    emulator::run_grid(shape.blocks, shape.threads, shape.shared_bytes, thread);
  };
  check(emulator::enqueue(shape.stream, run), "launch a kernel");
}

using emulator::await_earlier_kernels;
using emulator::group_copies;

inline int min(int left, int right) {
  return left < right ? left : right;
}

inline int max(int left, int right) {
  return left > right ? left : right;
}

inline int __clz(int value) {
  return std::countl_zero(static_cast<std::uint32_t>(value));
}

inline int __popc(std::uint32_t value) {
  return std::popcount(value);
}

inline float __fdividef(float dividend, float divisor) {
  return dividend / divisor;
}

inline void sincospif(float half_turns, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(M_PI * half_turns));
  *cosine = static_cast<float>(std::cos(M_PI * half_turns));
}

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name.
inline int atomicAdd(int* counter, int value) {
  return std::exchange(*counter, *counter + value);
}

inline void __syncthreads() {
  emulator::wait_for_block();
}

inline void __syncwarp() {
  emulator::meet_warp({});
}

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  emulator::Registers own{};
  std::memcpy(own.data(), &value, sizeof value);
  std::memcpy(&value, emulator::meet_warp(own)[lane % 32].data(), sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  return __shfl_sync(lanes, value, static_cast<int>(threadIdx.x) ^ distance);
}

inline std::uint32_t __ballot_sync(unsigned, bool vote) {
  return emulator::work_as_warp({vote}, [](emulator::Warp& lanes) {
    std::uint32_t votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= lanes[lane][0] << lane;
    for (emulator::Registers& lane : lanes) lane[0] = votes;
  })[0];
}

inline bool __any_sync(unsigned lanes, bool vote) {
  return __ballot_sync(lanes, vote) != 0;
}

inline std::byte* dynamic_shared_memory() {
  return emulator::shared_memory();
}

template <class T>
T read_cache(const std::byte* address) {
  emulator::streamed_bytes += sizeof(T);
  return *reinterpret_cast<const T*>(address);
}

inline bool is_last_to_arrive(std::uint32_t* arrivals, int blocks) {
  __syncthreads();
  if (threadIdx.x == 0) *arrivals = (*arrivals + 1) % blocks;
  __syncthreads();
  return *arrivals == 0;
}

inline float4 read_past_l1(const float4* address) {
  return *address;
}

inline void mark_rare_path() {}

inline const std::byte* offset_by(const std::byte* pointer, std::uint32_t count, std::uint32_t unit) {
  return pointer + std::size_t{count} * unit;
}

template <int Bytes = 16>
void start_copy(std::byte* shared, const std::byte* global, bool exists = true) {
  emulator::streamed_bytes += exists ? Bytes : 0;
  emulator::start_copy(shared, exists ? global : nullptr, Bytes);
}

template <int Pending>
void finish_copies() {
  emulator::finish_copies(Pending);
}

inline std::uint32_t pick_bytes(std::uint32_t word, std::uint32_t selector) {
  std::uint32_t picked = 0;
  for (int index = 0; index < 4; ++index, selector >>= 4) {
    const std::uint32_t byte = std::uint64_t{word} >> 8 * (selector & 7) & 0xff;
    picked |= ((selector & 8) != 0 ? byte / 0x80 * 0xff : byte) << 8 * index;
  }
  return picked;
}

inline std::uint32_t pack_bf16(float first, float second) {
  return narrow_to_bf16(first) | std::uint32_t{narrow_to_bf16(second)} << 16;
}

inline std::uint32_t pack_f16(float first, float second) {
  std::array<std::byte, 4> pair{};
  store_element(Dtype::f16, first, &pair[0]);
  store_element(Dtype::f16, second, &pair[2]);
  return std::bit_cast<std::uint32_t>(pair);
}

inline float widen_f16(std::uint16_t bits) {
  return load_element(Dtype::f16, reinterpret_cast<const std::byte*>(&bits));
}

inline float bf16_half(std::uint32_t pair, int half) {
  return std::bit_cast<float>(pair >> 16 * half << 16);
}

inline std::uint32_t multiply_bf16(std::uint32_t left, std::uint32_t right,
                                   std::uint32_t addend = 0x80008000) {
  // In f64, since a CPU is slow at subnormals in f32.
  const auto one = [&](int half) {
    return static_cast<float>(double{bf16_half(left, half)} * bf16_half(right, half) +
                              bf16_half(addend, half));
  };
  return pack_bf16(one(0), one(1));
}

inline std::uint32_t mask_and_set(std::uint32_t word, std::uint32_t mask, std::uint32_t bits) {
  return (word & mask) | bits;
}

inline float fast_exp2(float exponent) {
  return exponent < -126 ? 0 : std::exp2(exponent);
}

template <Dtype Type = Dtype::bf16>
void mma_16x8x16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  emulator::Registers own{a[0], a[1], a[2], a[3], b0, b1};
  std::memcpy(&own[6], c, sizeof c);
  std::memcpy(c, &emulator::work_as_warp(own, Type == Dtype::f16 ? emulator::mma_f16 : emulator::mma_bf16)[6],
              sizeof c);
}

template <bool Transposed = false>
void load_matrices(std::uint32_t (&pairs)[4], const std::byte* row) {
  emulator::Registers own{};
  std::memcpy(own.data(), row, sizeof(uint4));
  emulator::require(reinterpret_cast<std::uintptr_t>(row) % sizeof(uint4) == 0, "a matrix's row is aligned");
  std::memcpy(
      pairs,
      &emulator::work_as_warp(own, Transposed ? emulator::deal_transposed : emulator::deal_matrices)[4],
      sizeof pairs);
}

}  // namespace baton::kernels::cuda
