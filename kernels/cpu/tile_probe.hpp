// A check of an arithmetic's tile loops that takes under a millisecond, so that every process can make it as
// it starts.
#pragma once

#include "kernels/cpu/tile_gemm.hpp"

namespace baton::kernels::cpu {

// Whether a whole tile of small whole numbers gives the exact sums, in bf16 weights and in int8 weights.
bool multiplies_exactly(const Arithmetic& arithmetic);

}  // namespace baton::kernels::cpu
