// cuBLASLt's matrices are stored column by column. Read that way, ours are their own transposes, so the
// product is output = transpose(weights) * input, with a column for each token.
#include "kernels/cuda/blas.hpp"

#include <cassert>

namespace baton::kernels::cuda {
namespace {

// Prompts come in every length, so the plans are dropped now and then.
constexpr std::size_t most_plans = 8192;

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
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a product");
  const std::int32_t transposed = CUBLAS_OP_T;
  check_blas(
      cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed),
      "describe a product");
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
  // Partial sums are never rounded to 16 bits.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  // It assumes 256 bytes. Activations may start at any row, and 16 is all that tensor cores ask.
  for (const auto alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(alignment, std::uint32_t{16});
  }
  return preference;
}

cublasLtHandle_t make_handle() {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "start");
  return handle;
}

}  // namespace

Blas::Blas(std::size_t workspace_bytes)
    : workspace_bytes_(workspace_bytes),
      workspace_(allocate_on_device(workspace_bytes)),
      handle_(make_handle()),
      operation_(make_operation()),
      preference_(make_preference(workspace_bytes)) {}

void Blas::multiply(cudaStream_t stream, const Activations& input, const Matrix& weights,
                    const Output& output) {
  assert(input.dtype == weights.dtype);
  const auto input_stride = static_cast<int>(input.width * sizeof(float) / element_bytes(input.dtype));
  const Plan& plan = plan_for(
      {weights.dtype, output.dtype, input.rows, weights.rows, weights.columns, input_stride, output.stride});
  const float one = 1;
  const float zero = 0;
  check_blas(cublasLtMatmul(handle_.get(), operation_.get(), &one, weights.data, plan.weights.get(),
                            input.data, plan.input.get(), &zero, output.data, plan.output.get(), output.data,
                            plan.output.get(), &plan.algorithm, workspace_.get(), workspace_bytes_, stream),
             "multiply");
}

const Blas::Plan& Blas::plan_for(const Shape& shape) {
  if (const auto known = plans_.find(shape); known != plans_.end()) return known->second;
  if (plans_.size() == most_plans) plans_.clear();
  return plans_.emplace(shape, make_plan(shape)).first->second;
}

Blas::Plan Blas::make_plan(const Shape& shape) const {
  Plan plan{Layout(make_layout(shape.dtype, shape.columns, shape.rows, shape.columns)),
            Layout(make_layout(shape.dtype, shape.columns, shape.tokens, shape.input_stride)),
            Layout(make_layout(shape.output_dtype, shape.rows, shape.tokens, shape.output_stride))};
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation_.get(), plan.weights.get(),
                                            plan.input.get(), plan.output.get(), plan.output.get(),
                                            preference_.get(), 1, &best, &found),
             "choose an algorithm");
  check_blas(found == 1 ? best.state : CUBLAS_STATUS_NOT_SUPPORTED, "choose an algorithm");
  plan.algorithm = best.algo;
  return plan;
}

}  // namespace baton::kernels::cuda
