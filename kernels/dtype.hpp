// The types in which weights and KV are stored. All arithmetic is in f32.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace baton::kernels {

enum class Dtype : std::uint8_t { f32, bf16, f16 };

constexpr std::size_t element_bytes(Dtype dtype) {
  return dtype == Dtype::f32 ? 4 : 2;
}

constexpr std::uint16_t narrow_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  const std::uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
  return is_nan ? 0x7fc0 : static_cast<std::uint16_t>(rounded >> 16);
}

// Neither needs `element` to be aligned. Storing rounds to the nearest value, ties to even.
float load_element(Dtype dtype, const std::byte* element);
void store_element(Dtype dtype, float value, std::byte* element);

}  // namespace baton::kernels
