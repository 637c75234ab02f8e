// The reference RMS norm.
#pragma once

#include <cmath>

#include "kernels/ops/ops.hpp"

namespace baton::kernels::reference {

// For `count` values, of which `size` are real and the rest are zeros that pad them.
inline double inverse_rms(const float* values, int count, int size, float epsilon) {
  double squares = 0;
  for (int index = 0; index < count; ++index) squares += double{values[index]} * values[index];
  return 1 / std::sqrt(squares / size + epsilon);
}

// Writes the padding too. The output may be the input.
inline void rms_norm(const Norm& norm, const float* input, float* output) {
  const double scale = inverse_rms(input, norm.size, norm.size, norm.epsilon);
  for (int index = 0; index < padded(norm.size); ++index) {
    output[index] = static_cast<float>(input[index] * scale * norm.weight[index]);
  }
}

}  // namespace baton::kernels::reference
