// Loads and stores of each stored type, as f32.
#pragma once

#include <bit>

#include "kernels/cuda/intrinsics.cuh"
#include "kernels/ops.hpp"

namespace baton::kernels::cuda {

template <class T>
__device__ T& at(void* address) {
  return *static_cast<T*>(address);
}

template <class T>
__device__ const T& at(const void* address) {
  return *static_cast<const T*>(address);
}

// Of bf16 or f16, in the low half of `bits`.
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

// Four aligned neighbours, of any type but fp8.
__device__ inline float4 load_four(Dtype dtype, const void* elements) {
  if (dtype == Dtype::f32) return at<float4>(elements);
  const uint2 pairs = at<uint2>(elements);
  return {widen(dtype, pairs.x), widen(dtype, pairs.x >> 16), widen(dtype, pairs.y),
          widen(dtype, pairs.y >> 16)};
}

__device__ inline float4 four_fp8(std::uint32_t bits) {
  return {widen_fp8(bits), widen_fp8(bits >> 8), widen_fp8(bits >> 16), widen_fp8(bits >> 24)};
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

// Of a matrix that is stored row by row.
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

__device__ inline float gated(float gate, float up, float limit) {
  gate = fminf(gate, limit);
  return gate / (1 + expf(-gate)) * fmaxf(fminf(up, limit), -limit);
}

// Two values as a pair of bf16 and the pair of what that leaves over. Together they have 16 bits each.
struct SplitPair {
  std::uint32_t high;
  std::uint32_t low;
};

__device__ inline SplitPair split(float first, float second) {
  const std::uint32_t high = pack_bf16(first, second);
  return {high, pack_bf16(first - widen(Dtype::bf16, high), second - widen(Dtype::bf16, high >> 16))};
}

__device__ inline float dot(float4 left, float4 right) {
  return left.x * right.x + left.y * right.y + left.z * right.z + left.w * right.w;
}

}  // namespace baton::kernels::cuda
