// Loads and stores of each stored type, as f32.
#pragma once

#include <bit>

#include "kernels/cuda/intrinsics.cuh"
#include "kernels/ops/overflow.hpp"

namespace baton::kernels::cuda {

inline constexpr float log2_e = 1.44269504F;

template <class T>
__device__ T& at(void* address) {
  return *static_cast<T*>(address);
}

template <class T>
__device__ const T& at(const void* address) {
  return *static_cast<const T*>(address);
}

// Widens the bf16 or f16 in the low half of `bits`.
__device__ inline float widen(Dtype dtype, std::uint32_t bits) {
  return dtype == Dtype::f16 ? widen_f16(bits) : std::bit_cast<float>(bits << 16);
}

__device__ inline std::uint32_t pack(Dtype dtype, float first, float second) {
  return dtype == Dtype::f16 ? pack_f16(first, second) : pack_bf16(first, second);
}

__device__ inline float load_one(Dtype dtype, const std::byte* element) {
  if (dtype == Dtype::f32) return at<float>(element);
  if (dtype == Dtype::fp8) return widen_fp8(at<std::uint8_t>(element));
  return widen(dtype, at<std::uint16_t>(element));
}

__device__ inline void store_one(Dtype dtype, float value, std::byte* element) {
  if (dtype == Dtype::f32) {
    at<float>(element) = value;
  } else if (dtype == Dtype::fp8) {
    at<std::uint8_t>(element) = narrow_to_fp8(value);
  } else {
    at<std::uint16_t>(element) = pack(dtype, value, 0);
  }
}

// Loads four consecutive, aligned elements of any type but fp8.
__device__ inline float4 load_four(Dtype dtype, const void* elements) {
  if (dtype == Dtype::f32) return at<float4>(elements);
  const uint2 pairs = at<uint2>(elements);
  return {widen(dtype, pairs.x), widen(dtype, pairs.x >> 16), widen(dtype, pairs.y),
          widen(dtype, pairs.y >> 16)};
}

__device__ inline float4 four_fp8(std::uint32_t bits) {
  return {widen_fp8(bits), widen_fp8(bits >> 8), widen_fp8(bits >> 16), widen_fp8(bits >> 24)};
}

// The first or the second pair of fp8 values in a word, as bf16 values that are too small by the factor
// fp8_to_f32.
__device__ inline std::uint32_t spread_fp8_pair(std::uint32_t word, int pair) {
  return pick_bytes(word, pair == 0 ? 0x9180 : 0xb3a2) << 4 & 0x87f087f0;
}

// Exact, as in widen_fp8.
__device__ inline std::uint32_t widen_fp8_pair(std::uint32_t word, int pair) {
  return multiply_bf16(spread_fp8_pair(word, pair), narrow_to_bf16(fp8_to_f32) * 0x10001U);
}

// Rounds to `dtype`, which is not fp8, and widens back to f32.
__device__ inline float4 rounded(Dtype dtype, float4 values) {
  if (dtype == Dtype::f32) return values;
  const std::uint32_t low = pack(dtype, values.x, values.y);
  const std::uint32_t high = pack(dtype, values.z, values.w);
  return {widen(dtype, low), widen(dtype, low >> 16), widen(dtype, high), widen(dtype, high >> 16)};
}

__device__ inline void store_four(Dtype dtype, float4 values, void* elements) {
  if (dtype == Dtype::f32) {
    at<float4>(elements) = values;
  } else {
    at<uint2>(elements) = {pack(dtype, values.x, values.y), pack(dtype, values.z, values.w)};
  }
}

__device__ inline std::byte* element(const Activations& table, int row, int column) {
  return reinterpret_cast<std::byte*>(table.row(row)) + column * element_bytes(table.dtype);
}

// The address of an element of a row-major matrix.
__device__ inline const std::byte* element(const Matrix& matrix, int row, int column) {
  return matrix.data + bytes_of(matrix.dtype, static_cast<std::size_t>(row) * matrix.columns + column);
}

__device__ inline float4 operator+(float4 left, float4 right) {
  return {left.x + right.x, left.y + right.y, left.z + right.z, left.w + right.w};
}

__device__ inline float4 operator*(float4 left, float4 right) {
  return {left.x * right.x, left.y * right.y, left.z * right.z, left.w * right.w};
}

__device__ inline float4 operator*(float4 values, float factor) {
  return values * float4{factor, factor, factor, factor};
}

// The FMAs are explicit. nvcc is told not to fuse on its own, since it might fuse in the kernel for one batch
// size and not in the kernel for another.
__device__ inline float4 add_scaled(float4 sums, float4 values, float factor) {
  return {fmaf(values.x, factor, sums.x), fmaf(values.y, factor, sums.y), fmaf(values.z, factor, sums.z),
          fmaf(values.w, factor, sums.w)};
}

__device__ inline float4 add_products(float4 sums, float4 left, float4 right) {
  return {fmaf(left.x, right.x, sums.x), fmaf(left.y, right.y, sums.y), fmaf(left.z, right.z, sums.z),
          fmaf(left.w, right.w, sums.w)};
}

__device__ inline bool any_overflowed(float4 values) {
  return has_overflowed(values.x) || has_overflowed(values.y) || has_overflowed(values.z) ||
         has_overflowed(values.w);
}

// Tensor cores read 16-bit operands from shared memory in rows of 64, which are 8 chunks of 16 bytes. The
// swizzle gives each row a different order of chunks, so that the same chunk of 8 rows covers all the banks.
inline constexpr int swizzled_row_bytes = 128;

__device__ inline int swizzled_row(int row, int chunk) {
  return row * swizzled_row_bytes + (chunk ^ (row & 7)) * 16;
}

// Two values, each split into a bf16 (`high`) and the bf16 of the remainder (`low`). That keeps 16 bits of
// each value.
struct SplitPair {
  std::uint32_t high;
  std::uint32_t low;
};

__device__ inline SplitPair split(float first, float second) {
  const std::uint32_t high = pack_bf16(first, second);
  return {high, pack_bf16(first - widen(Dtype::bf16, high), second - widen(Dtype::bf16, high >> 16))};
}

__device__ inline float dot(float4 left, float4 right, float sum = 0) {
  return fmaf(left.w, right.w, fmaf(left.z, right.z, fmaf(left.y, right.y, fmaf(left.x, right.x, sum))));
}

}  // namespace baton::kernels::cuda
