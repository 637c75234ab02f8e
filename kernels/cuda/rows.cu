// The kernels that work on one token's row: lookups, norms, activation functions and the check for
// overflows.
#include <cmath>

#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

__global__ void embed(Embed op) {
  await_earlier_kernels();
  if (own_column() >= op.table.columns) return;
  at<float4>(op.output.row(blockIdx.x) + own_column()) =
      load_four(op.table.dtype, element(op.table, op.tokens[blockIdx.x], own_column()));
}

// A block takes a token. An angle can be a million radians, so it is reduced modulo 2 pi in f64.
__global__ void rope_table(RopeTable op) {
  await_earlier_kernels();
  const int token = blockIdx.x;
  for (int pair = threadIdx.x; pair < op.pairs; pair += blockDim.x) {
    const double turns = op.angle(token, pair) * (0.5 * M_1_PI);
    float sine = 0;
    float cosine = 0;
    if (op.has_angles(token)) sincospif(static_cast<float>(2 * (turns - rint(turns))), &sine, &cosine);
    op.cosines(token)[pair] = cosine * op.magnitude;
    op.cosines(token)[op.pairs + pair] = sine * op.magnitude;
  }
}

__global__ void copy_rows(CopyRows op) {
  await_earlier_kernels();
  if (own_column() >= op.input.width) return;
  const float* source = op.input.row(op.indices != nullptr ? op.indices[blockIdx.x] : blockIdx.x);
  at<uint4>(op.output.row(blockIdx.x) + op.first_column + own_column()) = at<uint4>(source + own_column());
}

// The whole block calls it.
__device__ float norm_scale_of(const Norm& norm, const float* row, int width) {
  float squares = 0;
  for (int column = 4 * threadIdx.x; column < width; column += 4 * blockDim.x)
    squares = dot(at<float4>(row + column), at<float4>(row + column), squares);
  return norm_scale(norm, block_reduce<Sum>(squares));
}

// Sets each quad of the residual to `quad_at(column)`. A thread's loads come before its stores, so that they
// do not wait for each other.
template <class QuadAt>
__device__ void rewrite_residual(const AddNorm& op, QuadAt quad_at) {
  const int stride = 4 * blockDim.x;
  const float factor = op.factor != nullptr ? *op.factor : 1;
  for (int first = 4 * threadIdx.x; first < op.residual.width; first += kept_quads * stride) {
    float4 quads[kept_quads];
#pragma unroll
    for (int quad = 0; quad < kept_quads; ++quad)
      quads[quad] = quad_at(first + quad * stride < op.residual.width ? first + quad * stride : first);
#pragma unroll
    for (int quad = 0; quad < kept_quads; ++quad) {
      if (first + quad * stride < op.residual.width)
        at<float4>(op.residual.row(blockIdx.x) + first + quad * stride) = quads[quad] * factor;
    }
  }
}

// A block takes a token. Each thread norms the columns that it has added.
__global__ void __launch_bounds__(most_block_threads, 1) add_norm(AddNorm op) {
  await_earlier_kernels();
  const int width = op.residual.width;
  const auto residual_at = [&](int column) { return at<float4>(op.residual.row(blockIdx.x) + column); };
  if (op.update != nullptr) {
    const float* updates = op.update + std::ptrdiff_t{width} * blockIdx.x;
    const float* weights = op.update_norm.weight;
    const float scale = weights != nullptr ? norm_scale_of(op.update_norm, updates, width) : 1;
    rewrite_residual(op, [&](int column) {
      float4 update = at<float4>(updates + column);
      if (op.bias != nullptr) update = update + at<float4>(op.bias + column);
      if (weights != nullptr) update = update * scale * at<float4>(weights + column);
      return residual_at(column) + update;
    });
  } else if (op.factor != nullptr) {
    rewrite_residual(op, residual_at);
  }
  if (op.output.data == nullptr) return;
  if (op.norm.weight != nullptr) return normalize_row(op.norm, op.output, residual_at);
  for (int column = 4 * threadIdx.x; column < width; column += 4 * blockDim.x)
    store_four(op.output.dtype, residual_at(column), element(op.output, blockIdx.x, column));
}

__global__ void activate(Activate op) {
  await_earlier_kernels();
  if (own_column() >= op.input.width) return;
  float4 values = map_four(at<float4>(op.input.row(blockIdx.x) + own_column()), [&](float x) {
    constexpr Glu gelu = geglu;
    if (op.function == Activation::gelu) return gated_by(gelu, x);
    return op.function == Activation::sigmoid ? sigmoid(x) : op.cap * tanhf(x / op.cap);
  });
  if (op.factors.data != nullptr) values = values * at<float4>(op.factors.row(blockIdx.x) + own_column());
  store_four(op.output.dtype, values, element(op.output, blockIdx.x, own_column()));
}

// Threads that find an overflow all write the same 1.
__global__ void mark_overflows(MarkOverflows op) {
  await_earlier_kernels();
  bool found = false;
#pragma unroll
  for (const Activations& table : op.tables) {
#pragma unroll 4
    for (int column = own_column(); column < op.columns_of(table); column += 4 * gridDim.y * blockDim.x) {
      const float4 values = load_four(table.dtype, element(table, blockIdx.x, column));
      const int left = op.columns - column;
      found |= any_overflowed(
          {values.x, left > 1 ? values.y : 0, left > 2 ? values.z : 0, left > 3 ? values.w : 0});
    }
  }
  if (found) op.mark(blockIdx.x);
}

}  // namespace

void launch_embed(cudaStream_t stream, const Embed& op) {
  launch(embed, by_columns(stream, op.output.rows, op.table.columns), op);
}

void launch_rope_table(cudaStream_t stream, const RopeTable& op) {
  launch(rope_table, {stream, dim3(op.tokens), threads_for(op.pairs)}, op);
}

void launch_copy_rows(cudaStream_t stream, const CopyRows& op) {
  launch(copy_rows, by_columns(stream, op.output.rows, op.input.width), op);
}

void launch_add_norm(cudaStream_t stream, const AddNorm& op) {
  launch(add_norm, {stream, dim3(op.residual.rows), norm_threads(op.residual.width)}, op);
}

void launch_mark_overflows(cudaStream_t stream, const MarkOverflows& op) {
  const Activations& first = op.tables.front();
  launch(mark_overflows, by_columns(stream, first.rows, std::max(op.columns_of(first) / 4, 1)), op);
}

void launch_activate(cudaStream_t stream, const Activate& op) {
  launch(activate, by_columns(stream, op.input.rows, op.input.width), op);
}

}  // namespace baton::kernels::cuda
