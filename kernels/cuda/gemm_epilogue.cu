// The kernels that follow a cuBLASLt GEMM: the bias, SwiGLU, and the comparison with baton's own GEMM. In
// each kernel, a thread takes four columns of a token.
#include "kernels/cuda/gemm_job.cuh"

namespace baton::kernels::cuda {
namespace {

__global__ void add_bias(Gemm op) {
  await_earlier_kernels();
  if (own_column() >= op.weights.rows) return;
  float4& values = at<float4>(op.output.row(blockIdx.x) + own_column());
  values = with_bias(op, own_column(), values);
}

__global__ void gate(Gemm op, Activations sums) {
  await_earlier_kernels();
  // A thread takes eight columns here, since the sums are only 16 bits wide.
  const int first = 2 * own_column();
  if (first >= op.weights.rows / 2) return;
  const int row = gate_row(first);
  const auto quad = [&](int offset) {
    return load_four(sums.dtype, element(sums, blockIdx.x, row + offset));
  };
  const float4 low = swiglu(op, row, quad(0), quad(panel_rows));
  const float4 high = swiglu(op, row + 4, quad(4), quad(panel_rows + 4));
  store_four(op.output.dtype, low, element(op.output, blockIdx.x, first));
  store_four(op.output.dtype, high, element(op.output, blockIdx.x, first + 4));
}

__global__ void compare_sums(Activations left, Activations right, int columns, std::uint64_t* differs) {
  await_earlier_kernels();
  if (own_column() >= columns) return;
  const float4 ours = load_four(left.dtype, element(left, blockIdx.x, own_column()));
  const float4 theirs = load_four(right.dtype, element(right, blockIdx.x, own_column()));
  const auto same = [](float one, float other) { return one == other || (one != one && other != other); };
  if (!same(ours.x, theirs.x) || !same(ours.y, theirs.y) || !same(ours.z, theirs.z) ||
      !same(ours.w, theirs.w))
    *differs = 1;
}

}  // namespace

void launch_add_bias(cudaStream_t stream, const Gemm& op) {
  launch(add_bias, by_columns(stream, op.output.rows, op.weights.rows), op);
}

void launch_swiglu(cudaStream_t stream, const Gemm& op, const Activations& sums) {
  launch(gate, by_columns(stream, op.output.rows, op.weights.rows / 4), op, sums);
}

void launch_compare(cudaStream_t stream, const Activations& left, const Activations& right, int columns,
                    std::uint64_t* differs) {
  launch(compare_sums, by_columns(stream, left.rows, columns), left, right, columns, differs);
}

}  // namespace baton::kernels::cuda
