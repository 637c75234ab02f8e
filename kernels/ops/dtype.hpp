// The types in which weights and KV are stored.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace baton::kernels {

// The types from scaled_fp8 on are only for weights, and come with scales (see scale_groups.hpp).
enum class Dtype : std::uint8_t {
  f32,
  bf16,
  f16,
  fp8,         // E4M3, for KV.
  scaled_fp8,  // E4M3.
  mxfp4,       // E2M1.
  int8,        // These two are rotated, and run only on CPUs (see quantize.hpp).
  int4,
  nvfp4,  // E2M1.
  // A weight is (code - zero point) * scale. The code is an E4M3, a signed byte, or four bits minus 8.
  rowwise_fp8,
  rowwise_int8,
  rowwise_int4
};

// baton's own integer types, which are multiplied with 8-bit activations.
constexpr bool is_integer(Dtype dtype) {
  return dtype == Dtype::int8 || dtype == Dtype::int4;
}

constexpr bool is_rowwise_integer(Dtype dtype) {
  return dtype == Dtype::rowwise_int8 || dtype == Dtype::rowwise_int4;
}

constexpr bool is_rowwise(Dtype dtype) {
  return dtype == Dtype::rowwise_fp8 || is_rowwise_integer(dtype);
}

constexpr bool is_e2m1(Dtype dtype) {
  return dtype == Dtype::mxfp4 || dtype == Dtype::nvfp4;
}

constexpr bool has_four_bits(Dtype dtype) {
  return is_e2m1(dtype) || dtype == Dtype::int4 || dtype == Dtype::rowwise_int4;
}

constexpr bool is_scaled(Dtype dtype) {
  return dtype >= Dtype::scaled_fp8;
}

// Calls `call` with `dtype` as its template argument. For the scaled types except int8 and int4.
template <class Call>
void with_scaled_type(Dtype dtype, Call call) {
  switch (dtype) {
    case Dtype::scaled_fp8:
      return call.template operator()<Dtype::scaled_fp8>();
    case Dtype::mxfp4:
      return call.template operator()<Dtype::mxfp4>();
    case Dtype::nvfp4:
      return call.template operator()<Dtype::nvfp4>();
    case Dtype::rowwise_fp8:
      return call.template operator()<Dtype::rowwise_fp8>();
    case Dtype::rowwise_int8:
      return call.template operator()<Dtype::rowwise_int8>();
    default:
      return call.template operator()<Dtype::rowwise_int4>();
  }
}

// Not valid for the types whose elements are half a byte.
constexpr std::size_t element_bytes(Dtype dtype) {
  if (dtype >= Dtype::fp8) return 1;
  return dtype == Dtype::f32 ? 4 : 2;
}

constexpr std::size_t bytes_of(Dtype dtype, std::size_t elements) {
  return has_four_bits(dtype) ? elements / 2 : elements * element_bytes(dtype);
}

constexpr std::uint16_t narrow_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  const std::uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
  return is_nan ? 0x7fc0 : static_cast<std::uint16_t>(rounded >> 16);
}

// 2 to the difference of the exponents' biases. To widen an fp8, put its bits at the top of an f32's fraction
// and multiply by this.
inline constexpr float fp8_to_f32 = 0x1p120F;

// Saturates at 448. NaN also becomes 448.
constexpr std::uint8_t narrow_to_fp8(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value) & 0x7fffffff;
  const auto sign = (std::bit_cast<std::uint32_t>(value) >> 24) & 0x80;
  const auto magnitude = std::bit_cast<float>(bits);
  if (!(magnitude < 448)) return sign | 0x7e;
  // Subnormals are multiples of 2^-9, which is the step of an f32 at 2^14.
  if (magnitude < 0x1p-6F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0x1p14F) & 0xf);
  const std::uint32_t rounded = bits + 0x7ffff + ((bits >> 20) & 1);
  return sign | ((rounded >> 20) - (120 << 3));
}

constexpr float widen_fp8(std::uint8_t bits) {
  return std::bit_cast<float>((bits & 0x80U) << 24 | (bits & 0x7fU) << 20) * fp8_to_f32;
}

// Decodes the E2M1 in the low four bits: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
constexpr float widen_fp4(std::uint32_t bits) {
  return std::bit_cast<float>((bits & 8) << 28 | (bits & 7) << 22) * 0x1p126F;
}

// Decodes an E8M0 scale, 2^(code - 127). Code 0 gives 0.
constexpr float power_of_two(std::uint8_t code) {
  return std::bit_cast<float>(std::uint32_t{code} << 23);
}

// The E8M0 code of the least scale that brings this magnitude within fp8's range.
constexpr std::uint8_t fp8_scale_for(float magnitude) {
  const std::uint32_t code = (std::bit_cast<std::uint32_t>(magnitude / 448) + 0x7fffff) >> 23;
  return code < 1 ? 1 : code > 254 ? 254 : code;
}

// These three do not take scaled types, and need no alignment. Storing rounds to the nearest value, ties to
// even.
float load_element(Dtype dtype, const std::byte* element);
void load_elements(Dtype dtype, const std::byte* elements, std::span<float> values);
void store_element(Dtype dtype, float value, std::byte* element);

}  // namespace baton::kernels
