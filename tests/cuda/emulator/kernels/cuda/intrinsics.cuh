// Takes the place of kernels/cuda/intrinsics.cuh, and of what nvcc builds in.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/cuda/runtime.hpp"
#include "kernels/dtype.hpp"
#include "tests/cuda/emulator/grid.hpp"
#include "tests/cuda/emulator/stream.hpp"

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
  emulator::require(shape.shared_bytes <= 99 << 10, "a block has at most 99 KiB of shared memory");
  const auto run = [=] {
    emulator::run_grid(shape.blocks, shape.threads, shape.shared_bytes, [&] { kernel(arguments...); });
  };
  check(emulator::enqueue(shape.stream, run), "launch a kernel");
}

inline int min(int left, int right) {
  return left < right ? left : right;
}

inline int max(int left, int right) {
  return left > right ? left : right;
}

template <class T>
T __ldcs(const T* address) {
  return *address;
}

inline void __syncthreads() {
  emulator::wait_for_block();
}

inline void __syncwarp() {
  emulator::meet_warp({});
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  emulator::Registers own{};
  std::memcpy(own.data(), &value, sizeof value);
  std::memcpy(&value, emulator::meet_warp(own)[threadIdx.x % 32 ^ distance].data(), sizeof value);
  return value;
}

inline bool __any_sync(unsigned, bool vote) {
  for (const emulator::Registers& lane : emulator::meet_warp({vote})) vote |= lane[0] != 0;
  return vote;
}

inline std::byte* dynamic_shared_memory() {
  return emulator::shared_memory();
}

using emulator::finish_copies;
using emulator::start_copy;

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

inline std::uint32_t multiply_bf16(std::uint32_t left, std::uint32_t right) {
  return pack_bf16(bf16_half(left, 0) * bf16_half(right, 0), bf16_half(left, 1) * bf16_half(right, 1));
}

inline float fast_exp2(float exponent) {
  return exponent < -126 ? 0 : std::exp2(exponent);
}

// The layouts are those of the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point type".
inline void mma_16x8x16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  const auto& lanes = emulator::meet_warp({a[0], a[1], a[2], a[3], b0, b1});
  const auto a_at = [&](int row, int k) {
    return bf16_half(lanes[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2], k % 2);
  };
  const auto b_at = [&](int k, int column) {
    return bf16_half(lanes[column * 4 + k % 8 / 2][4 + k / 8], k % 2);
  };
  const int lane = static_cast<int>(threadIdx.x % 32);
  for (int index = 0; index < 4; ++index) {
    const int row = lane / 4 + index / 2 * 8;
    const int column = lane % 4 * 2 + index % 2;
    for (int k = 0; k < 16; ++k) c[index] += a_at(row, k) * b_at(k, column);
  }
}

}  // namespace baton::kernels::cuda
