// Finds the tokens whose arithmetic has overflowed. The rules of kernels/ops/ops.hpp hold.
#pragma once

#include <bit>

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

// A larger value counts as infinite, since an RMS norm's sum of squares could overflow. The norm would then
// give zeros, and nothing after it would show the fault. 2^15 squares of this still fit an f32.
inline constexpr float overflow_limit = 0x1p56F;

// True for NaN too.
constexpr bool has_overflowed(float value) {
  constexpr std::int32_t magnitude_bits = 0x7fffffff;
  return (std::bit_cast<std::int32_t>(value) & magnitude_bits) >= std::bit_cast<std::int32_t>(overflow_limit);
}

// Sets a row's mark to 1 if that row of any table has overflowed, and leaves the other marks alone.
struct MarkOverflows {
  std::array<Activations, 3> tables;      // Each has as many rows as the first, or a width of 0 if unused.
  float* marks = nullptr;                 // Floats, so that ranks can all-reduce them.
  const std::int32_t* indices = nullptr;  // Which mark each row sets. Null: row i sets mark i.
  int columns = std::numeric_limits<int>::max();  // Columns from this one on are padding.

  constexpr int columns_of(const Activations& table) const {
    return table.width < columns ? table.width : columns;
  }
  constexpr void mark(int row) const { marks[indices != nullptr ? indices[row] : row] = 1; }
};

}  // namespace baton::kernels
