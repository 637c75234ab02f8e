// Products on tensor cores for weights that cuBLASLt cannot take: packed ones, experts', and those of another
// type than their input. Weights are widened in registers, and never in memory.
//
// A value with more bits than a bf16 is multiplied in two parts, so products keep about 16 bits.
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

// A block makes two panels, which are a gate and its up, for this many tokens. Its warps split the columns,
// so that one token's product still has enough loads on their way.
constexpr int mixed_rows = 2 * panel_rows;
constexpr int mma_tokens = 8;
constexpr int mixed_tiles = 4;
constexpr int mixed_tokens = mixed_tiles * mma_tokens;
constexpr int mixed_warps = 4;

// Four lanes take eight neighbouring columns each. Both operands order them alike, which is all that a sum
// asks.
constexpr int lane_columns = scale_columns / 4;

struct Eight {
  SplitPair pairs[lane_columns / 2];
};

__device__ Eight split_eight(float4 first, float4 second) {
  return {{split(first.x, first.y), split(first.z, first.w), split(second.x, second.y),
           split(second.z, second.w)}};
}

__device__ Eight load_eight(Dtype dtype, const std::byte* elements) {
  return split_eight(load_four(dtype, elements), load_four(dtype, elements + 4 * element_bytes(dtype)));
}

__device__ float4 four_fp4(std::uint32_t bits) {
  return {widen_fp4(bits), widen_fp4(bits >> 4), widen_fp4(bits >> 8), widen_fp4(bits >> 12)};
}

// Without their scale.
template <Dtype Type>
__device__ Eight load_weights(const std::byte* elements) {
  if constexpr (Type == Dtype::mxfp4) {
    const auto bits = at<std::uint32_t>(elements);
    return split_eight(four_fp4(bits), four_fp4(bits >> 16));
  } else if constexpr (Type == Dtype::scaled_fp8) {
    const auto bits = at<uint2>(elements);
    return split_eight(four_fp8(bits.x), four_fp8(bits.y));
  } else {
    return load_eight(Type, elements);
  }
}

template <Dtype Type>
__device__ float scale_of(const Matrix& weights, int row, int column) {
  if constexpr (!is_scaled(Type)) return 1;
  const std::byte* scale = weights.scales + weights.scale_offset(row, column);
  return Type == Dtype::mxfp4 ? power_of_two(at<std::uint8_t>(scale)) : at<float>(scale);
}

// The rows of a product's tokens: themselves, or the choices that fell on an expert.
struct TileTokens {
  const std::int32_t* rows;
  int first;
  int count;
  int outputs_per_input;

  __device__ int output(int token) const { return rows != nullptr ? rows[first + token] : first + token; }
  __device__ int input(int token) const { return output(token) / outputs_per_input; }
};

template <Dtype Type>
class MixedTile {
 public:
  __device__ MixedTile(const Matmul& op, const TileTokens& tokens)
      : op_(op), tokens_(tokens), first_row_(blockIdx.x * mixed_rows) {
#pragma unroll
    for (int tile = 0; tile < mixed_tiles; ++tile) {
      inputs_[tile] = tokens.input(min(tile * mma_tokens + lane_index() / 4, tokens.count - 1));
    }
  }

  __device__ void run() {
    for (int column = warp_index() * scale_columns; column < op_.weights.columns;
         column += mixed_warps * scale_columns) {
      add(column);
    }
    __shared__ Shares shares;
    __syncthreads();  // The tile before may still be read.
    share(shares);
    __syncthreads();
    write(shares);
  }

 private:
  using Shares = float[mixed_warps][mixed_tokens][mixed_rows + 1];

  // A lane has two rows of each panel, 8 apart.
  struct Panel {
    Eight rows[2];
    float scales[2];
  };

  __device__ Panel load_panel(int panel, int first_column, int column) const {
    Panel loaded{};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row_ + panel * panel_rows + half * 8 + lane_index() / 4;
      if (row >= op_.weights.rows) continue;
      loaded.scales[half] = scale_of<Type>(op_.weights, row, first_column);
      if (column < op_.weights.columns)
        loaded.rows[half] = load_weights<Type>(element(op_.weights, row, column));
    }
    return loaded;
  }

  __device__ void add(int first_column) {
    const int column = first_column + lane_index() % 4 * lane_columns;
    const Panel panels[] = {load_panel(0, first_column, column), load_panel(1, first_column, column)};
#pragma unroll
    for (int tile = 0; tile < mixed_tiles; ++tile) {
      if (tile * mma_tokens >= tokens_.count) break;
      Eight input{};
      if (column < op_.weights.columns)
        input = load_eight(op_.input.dtype, element(op_.input, inputs_[tile], column));
      multiply(panels[0], input, sums_[0][tile]);
      multiply(panels[1], input, sums_[1][tile]);
    }
  }

  __device__ void multiply(const Panel& panel, const Eight& input, float (&sums)[4]) const {
    float products[4] = {};
#pragma unroll
    for (int pair = 0; pair < lane_columns / 2; pair += 2) {
      const SplitPair weights[] = {panel.rows[0].pairs[pair], panel.rows[1].pairs[pair],
                                   panel.rows[0].pairs[pair + 1], panel.rows[1].pairs[pair + 1]};
      const std::uint32_t high[] = {weights[0].high, weights[1].high, weights[2].high, weights[3].high};
      mma_16x8x16(products, high, input.pairs[pair].high, input.pairs[pair + 1].high);
      if (op_.input.dtype != Dtype::bf16)
        mma_16x8x16(products, high, input.pairs[pair].low, input.pairs[pair + 1].low);
      if constexpr (Type == Dtype::f32 || Type == Dtype::f16) {
        const std::uint32_t low[] = {weights[0].low, weights[1].low, weights[2].low, weights[3].low};
        mma_16x8x16(products, low, input.pairs[pair].high, input.pairs[pair + 1].high);
      }
    }
#pragma unroll
    for (int index = 0; index < 4; ++index) sums[index] += products[index] * panel.scales[index / 2];
  }

  __device__ void share(Shares& shares) const {
#pragma unroll
    for (int index = 0; index < 2 * mixed_tiles * 4; ++index) {
      const int panel = index / (mixed_tiles * 4);
      const int tile = index / 4 % mixed_tiles;
      const int token = tile * mma_tokens + lane_index() % 4 * 2 + index % 2;
      const int row = panel * panel_rows + index % 4 / 2 * 8 + lane_index() / 4;
      shares[warp_index()][token][row] = sums_[panel][tile][index % 4];
    }
  }

  __device__ float total(const Shares& shares, int token, int row) const {
    float sum = op_.bias != nullptr ? op_.bias[first_row_ + row] : 0;
    for (const auto& share : shares) sum += share[token][row];
    return sum;
  }

  // A warp takes a token, and a lane a row.
  __device__ void write(const Shares& shares) const {
    const int row = lane_index();
    if (op_.gated ? row >= panel_rows : first_row_ + row >= op_.weights.rows) return;
    for (int token = warp_index(); token < tokens_.count; token += mixed_warps) {
      float value = total(shares, token, row);
      if (op_.gated) value = gated(value, total(shares, token, row + panel_rows), op_.limit);
      const int column = (op_.gated ? first_row_ / 2 : first_row_) + row;
      store_one(op_.output.dtype, value, element(op_.output, tokens_.output(token), column));
    }
  }

  Matmul op_;
  TileTokens tokens_;
  int first_row_;
  int inputs_[mixed_tiles];
  float sums_[2][mixed_tiles][4] = {};
};

// The grid is [rows][group][tokens].
template <Dtype Type>
__global__ void __launch_bounds__(mixed_warps* warp_lanes, 2) mixed_products(GroupedMatmul op) {
  const int first = blockIdx.z * mixed_tokens;
  MixedTile<Type>(op.group(blockIdx.y), {nullptr, first, min(mixed_tokens, op.whole.input.rows - first), 1})
      .run();
}

// The grid is [rows][expert]. The host does not know an expert's tokens, so a block goes through them all.
template <Dtype Type>
__global__ void __launch_bounds__(mixed_warps* warp_lanes, 2)
    expert_products(GroupedMatmul op, const std::int32_t* grouping, int outputs_per_input) {
  const int end = grouping[blockIdx.y + 1];
  for (int first = grouping[blockIdx.y]; first < end; first += mixed_tokens) {
    const TileTokens tokens{grouping + op.groups + 1, first, min(mixed_tokens, end - first),
                            outputs_per_input};
    MixedTile<Type>(op.group(blockIdx.y), tokens).run();
  }
}

struct MixedKernels {
  void (*grouped)(GroupedMatmul);
  void (*experts)(GroupedMatmul, const std::int32_t*, int);
};

template <Dtype Type>
MixedKernels mixed_kernels() {
  return {mixed_products<Type>, expert_products<Type>};
}

MixedKernels mixed_kernels_for(Dtype weights) {
  if (weights == Dtype::mxfp4) return mixed_kernels<Dtype::mxfp4>();
  if (weights == Dtype::scaled_fp8) return mixed_kernels<Dtype::scaled_fp8>();
  if (weights == Dtype::bf16) return mixed_kernels<Dtype::bf16>();
  return weights == Dtype::f16 ? mixed_kernels<Dtype::f16>() : mixed_kernels<Dtype::f32>();
}

LaunchShape by_tiles(cudaStream_t stream, const GroupedMatmul& op, int token_tiles) {
  const int rows = op.groups == 0 ? 0 : op.whole.weights.rows / op.groups;
  return {stream, dim3(divide_up(rows, mixed_rows), op.groups, token_tiles), mixed_warps * warp_lanes};
}

}  // namespace

void launch_mixed_products(cudaStream_t stream, const GroupedMatmul& op) {
  const LaunchShape shape = by_tiles(stream, op, divide_up(op.whole.input.rows, mixed_tokens));
  launch(mixed_kernels_for(op.whole.weights.dtype).grouped, shape, op);
}

void launch_expert_products(cudaStream_t stream, const Experts& op) {
  const auto multiply = [&](Matmul product, const Matrix& all_weights, int outputs_per_input) {
    product.weights = all_weights;
    const GroupedMatmul all{product, op.experts};
    launch(mixed_kernels_for(all_weights.dtype).experts, by_tiles(stream, all, 1), all, op.grouping,
           outputs_per_input);
  };
  multiply(op.gate_up_of(0), op.gate_up, op.picks);
  multiply(op.down_of(0), op.down, 1);
}

}  // namespace baton::kernels::cuda
