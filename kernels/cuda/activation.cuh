// The activation functions that several kernels share.
#pragma once

#include "kernels/cuda/elements.cuh"

namespace baton::kernels::cuda {

// factor * sigmoid(x), by the GPU's approximate exponential and division. Each errs by a few steps of f32.
__device__ inline float times_sigmoid(float factor, float x) {
  return __fdividef(factor, 1 + fast_exp2(-log2_e * x));
}

__device__ inline float sigmoid(float x) {
  return times_sigmoid(1, x);
}

__device__ inline float gated_by(const Glu& glu, float gate) {
  return times_sigmoid(gate, gate * (glu.slope + glu.cubic * gate * gate));
}

template <class Function>
__device__ float4 map_four(float4 values, Function function) {
  return {function(values.x), function(values.y), function(values.z), function(values.w)};
}

__device__ inline float4 silu(float4 values) {
  return map_four(values, [](float x) { return times_sigmoid(x, x); });
}

__device__ inline float softplus(float x) {
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

}  // namespace baton::kernels::cuda
