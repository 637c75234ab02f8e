#include "kernels/cuda/constants.hpp"

#include <cassert>

namespace baton::kernels::cuda {
namespace {

// Uploads the matrix into scratch memory, still in its packed form.
Matrix upload_panels(cudaStream_t stream, const Matrix& host, std::byte* scratch) {
  const Matrix packed = Matrix::dense(scratch, host.type(), host.rows, host.columns);
  const auto upload = [&](const std::byte* target, std::size_t panel_bytes, const std::byte* source,
                          std::size_t stride) {
    check(cudaMemcpy2DAsync(scratch + (target - scratch), panel_bytes, source, stride, panel_bytes,
                            host.rows / panel_rows, cudaMemcpyHostToDevice, stream),
          "upload weights");
  };
  upload(packed.data, packed.panel_stride, host.data, host.panel_stride);
  if (is_scaled(host.dtype)) upload(packed.scales, packed.scale_stride, host.scales, host.scale_stride);
  return packed;
}

}  // namespace

Matrix Constants::place(cudaStream_t stream, const Matrix& host, Dtype dtype) {
  const std::size_t panels = host.rows / panel_rows;
  const std::size_t tiles = divide_up(host.columns, tile_columns);
  const std::size_t panel_stride =
      is_scaled(dtype) ? tiles * tile_bytes(dtype) : bytes_of(dtype, host.columns) * panel_rows;
  const std::size_t scale_stride = panel_scale_bytes({dtype, host.groups}, host.columns);
  std::byte* values = allocate(panels * (panel_stride + scale_stride));
  std::byte* scales = values + panels * panel_stride;
  if (values != nullptr) {
    const auto at_once =
        static_cast<int>(scratch_.size() / Matrix::dense_bytes(host.type(), panel_rows, host.columns));
    assert(at_once > 0);
    for (int first = 0; first < host.rows / panel_rows; first += at_once) {
      const Matrix part =
          host.row_range(first * panel_rows, std::min(at_once, host.rows / panel_rows - first) * panel_rows);
      launch_lay_out(stream, upload_panels(stream, part, scratch_.data()), dtype,
                     values + first * panel_stride, scales + first * scale_stride);
    }
    check(cudaStreamSynchronize(stream), "lay weights out");
  }
  return {values, dtype, host.rows, host.columns, panel_stride, scales, scale_stride, host.groups};
}

const float* Constants::place(cudaStream_t stream, std::span<const float> host) {
  if (host.empty()) return nullptr;
  std::byte* copy = allocate(host.size_bytes());
  check(cudaMemcpyAsync(copy, host.data(), host.size_bytes(), cudaMemcpyHostToDevice, stream),
        "upload weights");
  check(cudaStreamSynchronize(stream), "upload weights");
  return reinterpret_cast<const float*>(copy);
}

}  // namespace baton::kernels::cuda
