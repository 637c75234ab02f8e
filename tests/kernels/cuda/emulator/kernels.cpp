// The sources that nvcc compiles, with this folder's kernels/cuda/intrinsics.cuh in place of the real one.
#include "kernels/cuda/all_kernels.cu"
