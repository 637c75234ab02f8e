// Packs a score and its index into one integer, so that a top-k has the same order on every device.
#pragma once

#include <bit>
#include <cstdint>

namespace baton::kernels {

// Maps a score to an integer that grows with the score and is never 0. NaN is the lowest, and -0 equals 0.
constexpr std::uint32_t order_of(float score) {
  const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);
  if ((bits & 0x7fffffff) > 0x7f800000) return 1;
  return (bits & 0x80000000) != 0 ? ~bits : bits | 0x80000000;
}

// If scores tie, the lower index ranks higher.
constexpr std::uint64_t rank_of(float score, int index) {
  return std::uint64_t{order_of(score)} << 32 | ~static_cast<std::uint32_t>(index);
}

constexpr int index_in(std::uint64_t rank) {
  return static_cast<int>(~static_cast<std::uint32_t>(rank));
}

}  // namespace baton::kernels
