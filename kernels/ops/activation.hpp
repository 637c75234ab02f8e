// An activation function on its own, where no GEMM applies it. The rules of kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

enum class Activation : std::uint8_t {
  sigmoid,
  gelu,     // The tanh form.
  soft_cap  // cap * tanh(x / cap)
};

// output = function(input) * factors, for each of the input's columns. A NaN stays a NaN.
struct Activate {
  Activations input;  // In f32, as the factors are.
  Activation function = Activation::sigmoid;
  float cap = 0;
  Activations factors;  // Optional.
  Activations output;   // In f32, it may be the input or the factors.
};

}  // namespace baton::kernels
