// What the GEMM kernels share: which rows and tokens a block takes, and how it turns their sums into outputs.
#pragma once

#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {

// For SwiGLU: the weight row of an output column's gate. The row of its up is one panel later.
__device__ inline int gate_row(int column) {
  return column / panel_rows * 2 * panel_rows + column % panel_rows;
}

__device__ inline float4 with_bias(const Gemm& op, int row, float4 sums) {
  return op.bias != nullptr ? sums + at<float4>(op.bias + row) : sums;
}

// Gates and ups are first rounded to the input's type. cuBLASLt can hand them over cheaply only in that type,
// and both paths must give the same bits.
__device__ inline float4 swiglu(const Gemm& op, int row, float4 gates, float4 ups) {
  gates = with_bias(op, row, rounded(op.input.dtype, gates));
  ups = with_bias(op, row + panel_rows, rounded(op.input.dtype, ups));
  const auto one = [&](float gate, float up) {
    const Glu& glu = op.glu;
    return gated_by(glu, fminf(gate, glu.limit)) * (fmaxf(fminf(up, glu.limit), -glu.limit) + glu.up_offset);
  };
  return {one(gates.x, ups.x), one(gates.y, ups.y), one(gates.z, ups.z), one(gates.w, ups.w)};
}

// One block's share of a launch: `Rows` rows of one GEMM's weights, for up to `Tokens` tokens.
template <int Rows, int Tokens>
class GemmJob {
 public:
  // A block keeps its sums in shared memory as [token][row], with this stride, which leaves no bank conflict.
  static constexpr int sum_stride = Rows + 4;
  static constexpr int sum_bytes = Tokens * sum_stride * sizeof(float);

  static dim3 blocks(const Gemms& gemms) {
    return dim3(gemms.row_tiles(Rows) * gemms.token_tiles(Tokens),
                gemms.split.sums != nullptr ? gemms.most_slices() : 1);
  }

  __device__ explicit GemmJob(const Gemms& gemms) : gemms_(gemms) {
    // Blocks that run at the same time share a band of tokens, whose inputs then stay in L2.
    constexpr int band = 8;
    const int band_blocks = band * gemms.row_tiles(Rows);
    const int band_start = blockIdx.x / band_blocks * band;
    const int height = min(band, gemms.token_tiles(Tokens) - band_start);
    const int token_tile = band_start + blockIdx.x % band_blocks % height;
    int row_tile = blockIdx.x % band_blocks / height;
    for (; index_ + 1 < gemms.count && row_tile >= group_tiles(gemms, index_); ++index_)
      row_tile -= group_tiles(gemms, index_);
    first_row_ = row_tile % group_tiles(gemms, index_) * Rows;
    tile_ = gemms.experts.tiles != nullptr
                ? gemms.experts.tiles[token_tile]
                : TokenTile{row_tile / group_tiles(gemms, index_), token_tile * Tokens,
                            min(Tokens, op().input.rows - token_tile * Tokens)};
  }

  __device__ int tokens() const { return tile_.count; }
  __device__ const Matrix& weights() const { return op().weights; }
  __device__ Dtype input_dtype() const { return op().input.dtype; }

  // Under split-K, a block has only one slice. It may have none, if another GEMM of the launch has more
  // slices than its own.
  __device__ const SplitK& split() const { return gemms_.split; }
  __device__ int slices() const { return gemms_.slices(index_); }
  __device__ int slice_columns() const {
    return gemms_.slice_columns[index_] == 0 ? weights().columns : gemms_.slice_columns[index_];
  }
  __device__ bool is_split() const { return gridDim.y > 1 && slices() > 1; }
  __device__ bool has_work() const { return tokens() > 0 && static_cast<int>(blockIdx.y) < slices(); }

  // The number, in the whole matrix, of one of the block's panels. Panels past the end repeat the last panel.
  __device__ int panel(int index) const {
    return (tile_.group * group_rows() + min(first_row_ + index * panel_rows, group_rows() - panel_rows)) /
           panel_rows;
  }

  __device__ const std::byte* inputs() const {
    return element(op().input, 0, tile_.group * gemms_.input_step);
  }
  // The token's offset from inputs(), in units of 16 bytes.
  __device__ std::uint32_t input_offset(int token) const {
    return std::uint32_t(output_row(token) / gemms_.experts.choices_per_input) * (op().input.width / 4);
  }

  // Writes the outputs. The whole block calls it, after a barrier.
  __device__ void write(const float* sums) const {
    const Gemm& gemm = op();
    const int shift = gemm.swiglu ? 1 : 0;
    const int quads = Rows / 4 >> shift;
    const int column = threadIdx.x % quads * 4;
    const int row = gemm.swiglu ? gate_row(column) : column;
    if (first_row_ + row >= group_rows()) return;
    const int bias_row = tile_.group * group_rows() + first_row_ + row;
#pragma unroll 4
    for (int token = threadIdx.x / quads; token < tokens(); token += blockDim.x / quads) {
      const float* own = sums + token * sum_stride + row;
      const float4 values = gemm.swiglu
                                ? swiglu(gemm, bias_row, at<float4>(own), at<float4>(own + panel_rows))
                                : with_bias(gemm, bias_row, at<float4>(own));
      const int target = output_row(token);
      if (gemms_.marks != nullptr && any_overflowed(values)) gemms_.marks[target] = 1;
      store_four(
          gemm.output.dtype, values,
          element(gemm.output, target, tile_.group * gemms_.output_step + (first_row_ >> shift) + column));
    }
  }

 private:
  static constexpr int group_tiles(const Gemms& gemms, int index) {
    return divide_up(gemms.group_rows[index], Rows);
  }

  __device__ const Gemm& op() const {
    return gemms_.ops[index_];
  }
  __device__ int group_rows() const {
    return gemms_.group_rows[index_];
  }

  __device__ int output_row(int token) const {
    return gemms_.experts.tiles != nullptr ? gemms_.experts.choices[tile_.first + token]
                                           : tile_.first + token;
  }

  const Gemms& gemms_;
  int index_ = 0;
  int first_row_;  // Within its group.
  TokenTile tile_;
};

}  // namespace baton::kernels::cuda
