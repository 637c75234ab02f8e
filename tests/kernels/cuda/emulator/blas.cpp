// As much of cuBLASLt as baton uses, by its manual: D = alpha * op(A) * B, with matrices stored column by
// column.
#include <cublasLt.h>

#include <cstdint>
#include <vector>

#include "kernels/ops/dtype.hpp"
#include "tests/kernels/cuda/emulator/dry_run.hpp"
#include "tests/kernels/cuda/emulator/grid.hpp"
#include "tests/kernels/cuda/emulator/stream.hpp"

using namespace baton::emulator;
using namespace baton::kernels;

namespace {

struct Layout {
  Dtype dtype;
  std::size_t rows;
  std::size_t columns;
  std::size_t leading;

  std::size_t offset(std::size_t row, std::size_t column) const {
    return (column * leading + row) * element_bytes(dtype);
  }

  std::vector<float> load_columns(const void* data) const {
    std::vector<float> values(rows * columns);
    for (std::size_t index = 0; index < values.size(); ++index) {
      values[index] =
          load_element(dtype, static_cast<const std::byte*>(data) + offset(index % rows, index / rows));
    }
    return values;
  }

  bool is_aligned(const void* data, std::size_t bytes) const {
    return reinterpret_cast<std::uintptr_t>(data) % bytes == 0 && offset(0, 1) % 16 == 0;
  }
};

struct Operation {
  bool transposes_a = false;
};

template <class T, class Handle>
T& as(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class T, class Handle>
cublasStatus_t create(Handle* handle, T value = {}) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t valid_if(bool condition) {
  return condition ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

void multiply(float alpha, const void* a, const Layout& a_layout, const void* b, const Layout& b_layout,
              void* d, const Layout& d_layout, bool splits) {
  const std::vector<float> left = a_layout.load_columns(a);
  const std::vector<float> right = b_layout.load_columns(b);
  const std::size_t depth = a_layout.rows;
  const std::size_t split = splits ? depth / 2 : 0;
  for (std::size_t column = 0; column < d_layout.columns; ++column) {
    for (std::size_t row = 0; row < d_layout.rows; ++row) {
      const auto part = [&](std::size_t first, std::size_t end) {
        float sum = 0;
        for (std::size_t k = first; k < end; ++k) sum += left[row * depth + k] * right[column * depth + k];
        return sum;
      };
      const float sum = part(0, split) + part(split, depth);
      store_element(d_layout.dtype, alpha * sum, static_cast<std::byte*>(d) + d_layout.offset(row, column));
    }
  }
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t) {
  return "an unsupported value or parameter was passed to the function";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create<int>(handle);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<int>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns, std::int64_t leading) {
  const Dtype narrow = type == CUDA_R_16F ? Dtype::f16 : Dtype::bf16;
  create(layout,
         Layout{type == CUDA_R_32F ? Dtype::f32 : narrow, rows, columns, static_cast<std::size_t>(leading)});
  return valid_if(rows > 0 && columns > 0 && static_cast<std::uint64_t>(leading) >= rows);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  create<Operation>(operation);
  return valid_if(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              std::size_t bytes) {
  as<Operation>(operation).transposes_a = *static_cast<const std::int32_t*>(value) == CUBLAS_OP_T;
  return valid_if(attribute == CUBLASLT_MATMUL_DESC_TRANSA && bytes == sizeof(std::int32_t));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create<int>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void*, std::size_t bytes) {
  return valid_if(bytes == (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4));
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<int>(preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a_layout,
                                              cublasLtMatrixLayout_t b_layout, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t d_layout, cublasLtMatmulPreference_t,
                                              int, cublasLtMatmulHeuristicResult_t results[], int* found) {
  const Layout& a = as<Layout>(a_layout);
  const Layout& b = as<Layout>(b_layout);
  const Layout& d = as<Layout>(d_layout);
  const bool types_agree = a.dtype == b.dtype && (d.dtype == a.dtype || d.dtype == Dtype::f32);
  const bool shapes_agree = a.rows == b.rows && d.rows == a.columns && d.columns == b.columns;
  results[0] = {};
  *found = 1;
  return valid_if(as<Operation>(operation).transposes_a && types_agree && shapes_agree);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void*,
                              std::size_t, cudaStream_t stream) {
  const float scale = *static_cast<const float*>(alpha);
  const Layout left = as<Layout>(a_layout);
  const Layout right = as<Layout>(b_layout);
  const Layout output = as<Layout>(d_layout);
  require(left.is_aligned(a, 256) && right.is_aligned(b, 16) && output.is_aligned(d, 16),
          "operands are aligned as promised");
  if (is_dry_run()) {
    const auto weights = static_cast<double>(left.rows * left.columns);
    enqueue(stream, [=] {
      count_library_call({2 * weights, 2 * weights * static_cast<double>(right.columns)});
    });
    return CUBLAS_STATUS_SUCCESS;
  }
  const bool splits =
      setting("EMULATED_BLAS_SPLITS") == 1 || (setting("EMULATED_BLAS_SPLITS") == 2 && records_graph());
  enqueue(stream, [=] { multiply(scale, a, left, b, right, d, output, splits); });
  return valid_if(*static_cast<const float*>(beta) == 0);
}
