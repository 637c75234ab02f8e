// The fixed order in which the sums of a GEMM's or an MoE's slices are added, so that ranks can split them.
#pragma once

#include <span>

namespace baton::kernels::reference {

// Adds 1, 2, 4 or 8 values as a balanced tree.
inline float tree_sum(std::span<const float> values) {
  if (values.size() == 1) return values.front();
  return tree_sum(values.first(values.size() / 2)) + tree_sum(values.subspan(values.size() / 2));
}

}  // namespace baton::kernels::reference
