// The int8 and int4 forms of a matrix, which baton makes from unquantized weights.
//
// Each block of 32 weights in a row is rotated by a Hadamard transform, and is then rounded to integer codes
// that share a bf16 scale. A GEMM rotates each block of its activations in the same way, which leaves every
// dot product unchanged. The rotation spreads an outlier over its whole block, so the outlier no longer sets
// a scale that is far too coarse for its neighbours.
#pragma once

#include <span>

#include "kernels/ops/matrix.hpp"

namespace baton::kernels {

// A code is stored unsigned, with this added to it.
constexpr int zero_point(Dtype dtype) {
  return dtype == Dtype::int4 ? 8 : 128;
}

// Quantizes one row of finite values. `storage` is the matrix's writable `data`.
void quantize_row(const Matrix& matrix, std::byte* storage, int row, std::span<const float> values);

// The weights that a row's codes stand for, rotated back.
void dequantize_row(const Matrix& matrix, int row, std::span<float> values);

}  // namespace baton::kernels
