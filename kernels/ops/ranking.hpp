// A score and its index as one integer, so that every device ranks alike.
#pragma once

#include <bit>
#include <cstdint>

namespace baton::kernels {

// Grows with the score, and is never 0. NaN is the lowest, and both zeros are equal.
constexpr std::uint32_t order_of(float score) {
  const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);
  if ((bits & 0x7fffffff) > 0x7f800000) return 1;
  return (bits & 0x80000000) != 0 ? ~bits : bits | 0x80000000;
}

// Of equal scores, the lower index ranks higher.
constexpr std::uint64_t rank_of(float score, int index) {
  return std::uint64_t{order_of(score)} << 32 | ~static_cast<std::uint32_t>(index);
}

constexpr int index_in(std::uint64_t rank) {
  return static_cast<int>(~static_cast<std::uint32_t>(rank));
}

}  // namespace baton::kernels
