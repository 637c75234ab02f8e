#include "kernels/ops/dtype.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace baton::kernels {
namespace {

constexpr std::uint32_t f16_sign = 0x8000;
constexpr std::uint32_t f16_infinity = 0x7c00;
constexpr std::uint32_t f16_nan = 0x7e00;
constexpr int f16_fraction_bits = 10;
constexpr int f16_least_exponent = -14;

float widen_f16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & f16_sign) << 16;
  const std::uint32_t magnitude = (bits & ~f16_sign) << 13;
  if ((bits & f16_infinity) == f16_infinity) return std::bit_cast<float>(sign | magnitude | 0x7f800000);
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;  // The difference of the exponents' biases.
}

std::uint16_t narrow_to_f16(float value) {
  if (std::isnan(value)) return f16_nan;
  const std::uint32_t sign = std::signbit(value) ? f16_sign : 0;
  const float magnitude = std::min(std::abs(value), 0x1p16F);  // 2^16 encodes as infinity.
  const int exponent = std::max(std::ilogb(magnitude), f16_least_exponent);
  const long steps = std::lrint(std::ldexp(magnitude, f16_fraction_bits - exponent));
  return static_cast<std::uint16_t>(sign | (((exponent - f16_least_exponent) << f16_fraction_bits) + steps));
}

}  // namespace

float load_element(Dtype dtype, const std::byte* element) {
  if (dtype == Dtype::fp8) return widen_fp8(std::to_integer<std::uint8_t>(*element));
  if (dtype == Dtype::f32) {
    float value = 0;
    std::memcpy(&value, element, sizeof value);
    return value;
  }
  std::uint16_t bits = 0;
  std::memcpy(&bits, element, sizeof bits);
  return dtype == Dtype::f16 ? widen_f16(bits) : std::bit_cast<float>(std::uint32_t{bits} << 16);
}

[[gnu::flatten]] void load_elements(Dtype dtype, const std::byte* elements, std::span<float> values) {
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = load_element(dtype, elements + index * element_bytes(dtype));
  }
}

void store_element(Dtype dtype, float value, std::byte* element) {
  if (dtype == Dtype::f32) {
    std::memcpy(element, &value, sizeof value);
    return;
  }
  if (dtype == Dtype::fp8) {
    *element = std::byte{narrow_to_fp8(value)};
    return;
  }
  const std::uint16_t bits = dtype == Dtype::f16 ? narrow_to_f16(value) : narrow_to_bf16(value);
  std::memcpy(element, &bits, sizeof bits);
}

}  // namespace baton::kernels
