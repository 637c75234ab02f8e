// The instructions that a warp runs as one, in the layouts of the PTX manual.
#pragma once

#include "tests/kernels/cuda/emulator/grid.hpp"

namespace baton::emulator {

// mma.m16n8k16. A lane brings `a` in registers 0 to 3 and `b` in 4 and 5, and has its sums in 6 to 9.
void mma_bf16(Warp& lanes);
void mma_f16(Warp& lanes);

// ldmatrix.x4. A lane brings the row that it names in registers 0 to 3, and gets its pairs in 4 to 7.
void deal_matrices(Warp& lanes);
void deal_transposed(Warp& lanes);

}  // namespace baton::emulator
