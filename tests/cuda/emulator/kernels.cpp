// The sources that nvcc compiles, with this folder's kernels/cuda/intrinsics.cuh in place of the real one.
#include "kernels/cuda/attention.cu"
#include "kernels/cuda/copies.cu"
#include "kernels/cuda/draw.cu"
#include "kernels/cuda/plain_attention.cu"
#include "kernels/cuda/products.cu"
#include "kernels/cuda/rows.cu"
