// cuBLASLt's matrices are stored column by column. Read that way, baton's row-major matrices appear
// transposed, so the GEMM is output = transpose(weights) * input, with a column for each token.
#include "kernels/cuda/blas.hpp"

#include <array>
#include <cassert>

namespace baton::kernels::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuBLASLt could not ") + action + ": " +
                           cublasLtGetStatusString(status));
}

cudaDataType type_of(Dtype dtype) {
  if (dtype == Dtype::f32) return CUDA_R_32F;
  return dtype == Dtype::f16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasLtMatrixLayout_t make_layout(Dtype dtype, int rows, int columns, int stride) {
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&layout, type_of(dtype), rows, columns, stride), "describe a matrix");
  return layout;
}

cublasLtMatmulDesc_t make_operation() {
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a GEMM");
  const std::int32_t transposed = CUBLAS_OP_T;
  check_blas(
      cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed),
      "describe a GEMM");
  return operation;
}

cublasLtMatmulPreference_t make_preference(std::uint64_t workspace_bytes) {
  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "take preferences");
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
               "take preferences");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // No split-K: where cuBLASLt splits a row depends on the number of tokens.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_NONE});
  // cuBLASLt assumes an alignment of 256 bytes. Activations may start at any row, and tensor cores need only
  // 16.
  for (const auto alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(alignment, std::uint32_t{16});
  }
  return preference;
}

// A GEMM's matrices, as cuBLASLt describes them.
struct Layouts {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  explicit Layouts(const BlasShape& shape)
      : weights(make_layout(shape.dtype, shape.columns, shape.rows, shape.columns)),
        input(make_layout(shape.dtype, shape.columns, shape.tokens, shape.input_stride)),
        output(make_layout(shape.output_dtype, shape.rows, shape.tokens, shape.output_stride)) {}

  Layout weights;
  Layout input;
  Layout output;
};

int stride_of(const Activations& table) {
  return static_cast<int>(table.width * sizeof(float) / element_bytes(table.dtype));
}

cublasLtHandle_t make_handle() {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "start");
  return handle;
}

}  // namespace

BlasShape BlasShape::of(const Gemm& op) {
  assert(op.input.dtype == op.weights.dtype);
  return {op.weights.dtype,   op.output.dtype,     op.input.rows,       op.weights.rows,
          op.weights.columns, stride_of(op.input), stride_of(op.output)};
}

Blas::Blas(std::span<std::byte> workspace)
    : workspace_(workspace),
      handle_(make_handle()),
      operation_(make_operation()),
      preference_(make_preference(workspace.size())) {}

std::vector<Blas::Algorithm> Blas::algorithms_for(const BlasShape& shape) const {
  const Layouts layouts(shape);
  std::array<cublasLtMatmulHeuristicResult_t, 4> best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), operation_.get(), layouts.weights.get(), layouts.input.get(), layouts.output.get(),
      layouts.output.get(), preference_.get(), best.size(), best.data(), &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check_blas(status, "choose an algorithm");
  std::vector<Algorithm> algorithms;
  for (const cublasLtMatmulHeuristicResult_t& result : std::span(best).first(found)) {
    if (result.state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(result.algo);
  }
  return algorithms;
}

bool Blas::multiply(cudaStream_t stream, const Gemm& op, const Algorithm* algorithm) const {
  const Layouts layouts(BlasShape::of(op));
  const float one = 1;
  const float zero = 0;
  const cublasStatus_t status = cublasLtMatmul(
      handle_.get(), operation_.get(), &one, op.weights.data, layouts.weights.get(), op.input.data,
      layouts.input.get(), &zero, op.output.data, layouts.output.get(), op.output.data, layouts.output.get(),
      algorithm, workspace_.data(), workspace_.size(), stream);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check_blas(status, "multiply");
  return true;
}

}  // namespace baton::kernels::cuda
