// Products of a few tokens, which only have to stream their weights; and the bias and gate of larger ones.
#include <cassert>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

// The weights' row that gates an output. Its up row is one panel on.
__device__ int gate_row(int column) {
  return column / panel_rows * 2 * panel_rows + column % panel_rows;
}

constexpr int warps_per_block = 4;

// With two rows, a warp then has 4 KiB on its way, and 16 warps keep an SM's share of an H100's memory busy.
constexpr int loads_at_once = 4;

struct ThinProducts {
  Matmul ops[thin_products_at_once];
};

// Of 16 bytes of each.
template <Dtype Type>
__device__ float dot_of_vectors(const uint4& weights, const uint4& inputs) {
  const std::uint32_t left[] = {weights.x, weights.y, weights.z, weights.w};
  const std::uint32_t right[] = {inputs.x, inputs.y, inputs.z, inputs.w};
  float sum = 0;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    if constexpr (Type == Dtype::f32) {
      sum += std::bit_cast<float>(left[word]) * std::bit_cast<float>(right[word]);
    } else {
      sum += widen(Type, left[word]) * widen(Type, right[word]);
      sum += widen(Type, left[word] >> 16) * widen(Type, right[word] >> 16);
    }
  }
  return sum;
}

// One warp's work: two rows, a panel apart, as a gate and its up are.
template <Dtype Type, int Tokens>
class RowPair {
 public:
  __device__ RowPair(const Matmul& op, int row, int first_token)
      : op_(op), rows_{row, min(row + panel_rows, op.weights.rows - 1)}, first_token_(first_token) {}

  // Each batch of weights is asked for a turn before it is used. Within one turn, ptxas would put loads off
  // to save registers.
  __device__ void sum() {
    int column = lane_index() * vector_columns;
    Batch batch = load_batch(column);
    for (; column < op_.weights.columns; column += loads_at_once * stride) {
      const Batch next = load_batch(column + loads_at_once * stride);
#pragma unroll
      for (int load = 0; load < loads_at_once; ++load) add(batch.weights[load], column + load * stride);
      batch = next;
    }
  }

  __device__ void write(int gated_column) const {
#pragma unroll
    for (int index = 0; index < Tokens; ++index) {
      const float first = warp_reduce<Sum>(sums_[index][0]) + bias(rows_[0]);
      const float second = warp_reduce<Sum>(sums_[index][1]) + bias(rows_[1]);
      const int token = first_token_ + index;
      if (lane_index() != 0 || token >= op_.input.rows) continue;
      if (op_.gated) {
        store_one(op_.output.dtype, gated(first, second, op_.limit),
                  element(op_.output, token, gated_column));
      } else {
        op_.output.row(token)[rows_[0]] = first;
        if (rows_[1] == rows_[0] + panel_rows) op_.output.row(token)[rows_[1]] = second;
      }
    }
  }

 private:
  static constexpr int vector_columns = sizeof(uint4) / element_bytes(Type);
  static constexpr int stride = warp_lanes * vector_columns;

  struct Batch {
    uint4 weights[loads_at_once][2];
  };

  __device__ Batch load_batch(int column) const {
    Batch batch;
#pragma unroll
    for (int load = 0; load < loads_at_once; ++load) {
      batch.weights[load][0] = load_weights(rows_[0], column + load * stride);
      batch.weights[load][1] = load_weights(rows_[1], column + load * stride);
    }
    return batch;
  }

  // Weights are read once, so they are marked to leave the caches first.
  __device__ uint4 load_weights(int row, int column) const {
    if (column >= op_.weights.columns) return {};
    const std::size_t index = static_cast<std::size_t>(row) * op_.weights.columns + column;
    return __ldcs(reinterpret_cast<const uint4*>(op_.weights.data + index * element_bytes(Type)));
  }

  __device__ void add(const uint4 (&weights)[2], int column) {
#pragma unroll
    for (int index = 0; index < Tokens; ++index) {
      const auto* row =
          reinterpret_cast<const uint4*>(op_.input.row(min(first_token_ + index, op_.input.rows - 1)));
      const uint4 inputs = column < op_.weights.columns ? row[column / vector_columns] : uint4{};
      sums_[index][0] += dot_of_vectors<Type>(weights[0], inputs);
      sums_[index][1] += dot_of_vectors<Type>(weights[1], inputs);
    }
  }

  __device__ float bias(int row) const {
    return op_.bias != nullptr ? op_.bias[row] : 0;
  }

  const Matmul& op_;
  int rows_[2];  // Where the last panel has no partner, the second only repeats work.
  int first_token_;
  float sums_[Tokens][2] = {};
};

template <Dtype Type, int Tokens>
__global__ void __launch_bounds__(warps_per_block* warp_lanes, Tokens == 1 ? 4 : 2)
    thin_products(const __grid_constant__ ThinProducts products) {
  const Matmul& op = products.ops[blockIdx.z];
  const int pair = blockIdx.x * warps_per_block + warp_index();
  if (gate_row(pair) >= op.weights.rows) return;
  RowPair<Type, Tokens> rows(op, gate_row(pair), blockIdx.y * Tokens);
  rows.sum();
  rows.write(pair);
}

template <Dtype Type>
void launch_thin_products_of(cudaStream_t stream, std::span<const Matmul> ops) {
  ThinProducts products;
  std::copy(ops.begin(), ops.end(), products.ops);
  int pairs = 0;
  for (const Matmul& op : ops)
    pairs = std::max(pairs, divide_up(op.weights.rows, 2 * panel_rows) * panel_rows);
  const int tokens = ops.front().input.rows;
  const dim3 blocks(divide_up(pairs, warps_per_block), divide_up(tokens, thin_product_tokens), ops.size());
  const auto kernel = tokens == 1 ? thin_products<Type, 1> : thin_products<Type, thin_product_tokens>;
  launch(kernel, {stream, blocks, warps_per_block * warp_lanes}, products);
}

// In both of these, a thread takes four columns of a token.
constexpr int column_threads = 256;

LaunchShape by_columns(cudaStream_t stream, int tokens, int columns) {
  return {stream, dim3(tokens, divide_up(columns / 4, column_threads)), column_threads};
}

__device__ int own_column() {
  return 4 * (blockIdx.y * column_threads + threadIdx.x);
}

__global__ void add_bias(Matmul op) {
  if (own_column() >= op.weights.rows) return;
  float4& values = at<float4>(op.output.row(blockIdx.x) + own_column());
  values = values + at<float4>(op.bias + own_column());
}

__global__ void gate(Matmul op, Matrix products) {
  if (own_column() >= op.weights.rows / 2) return;
  const auto product = [&](int row) {
    const float4 values = load_four(products.dtype, element(products, blockIdx.x, row));
    return op.bias != nullptr ? values + at<float4>(op.bias + row) : values;
  };
  const float4 gates = product(gate_row(own_column()));
  const float4 ups = product(gate_row(own_column()) + panel_rows);
  const float4 outputs{gated(gates.x, ups.x, op.limit), gated(gates.y, ups.y, op.limit),
                       gated(gates.z, ups.z, op.limit), gated(gates.w, ups.w, op.limit)};
  store_four(op.output.dtype, outputs, element(op.output, blockIdx.x, own_column()));
}

}  // namespace

void launch_thin_products(cudaStream_t stream, std::span<const Matmul> ops) {
  assert(!ops.empty() && ops.size() <= thin_products_at_once);
  const Dtype dtype = ops.front().weights.dtype;
  if (dtype == Dtype::f32) return launch_thin_products_of<Dtype::f32>(stream, ops);
  if (dtype == Dtype::f16) return launch_thin_products_of<Dtype::f16>(stream, ops);
  launch_thin_products_of<Dtype::bf16>(stream, ops);
}

void launch_add_bias(cudaStream_t stream, const Matmul& op) {
  launch(add_bias, by_columns(stream, op.output.rows, op.weights.rows), op);
}

void launch_gate(cudaStream_t stream, const Matmul& op, const std::byte* products) {
  const Matrix table{products, op.output.dtype, op.output.rows, op.weights.rows};
  launch(gate, by_columns(stream, op.output.rows, op.weights.rows / 2), op, table);
}

}  // namespace baton::kernels::cuda
