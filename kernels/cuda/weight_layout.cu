// Turns the packed weights of kernels/ops/matrix.hpp into the layouts that a GPU multiplies.
#include "kernels/cuda/weight_tiles.cuh"

namespace baton::kernels::cuda {
namespace {

// A block takes a row.
__global__ void lay_out_rows(Matrix packed, Dtype dtype, std::byte* rows) {
  await_earlier_kernels();
  std::byte* row = rows + blockIdx.x * bytes_of(dtype, packed.columns);
  for (int column = threadIdx.x; column < packed.columns; column += blockDim.x) {
    store_one(dtype, load_one(packed.dtype, packed.data + packed.offset(blockIdx.x, column)),
              row + bytes_of(dtype, column));
  }
}

// What spread_pair() is to give for a weight, in its low half.
template <Dtype Type>
__device__ std::uint32_t spread_weight(const Matrix& packed, int row, int column) {
  if (column >= packed.columns) return 0;
  const std::uint32_t byte = at<std::uint8_t>(packed.data + packed.offset(row, column));
  if constexpr (Type == Dtype::rowwise_int8) return byte;
  if constexpr (!has_four_bits(Type)) return (byte & 0x80) << 8 | (byte & 0x7f) << 4;
  const std::uint32_t code = byte >> column % 2 * 4 & 0xf;
  return is_e2m1(Type) ? (code & 8) << 12 | (code & 7) << 6 : code;
}

// The inverse of spread_pair().
template <Dtype Type>
__device__ std::uint32_t gather_pair(std::uint32_t spread, int pair) {
  if constexpr (is_rowwise_integer(Type)) return spread << 16 / word_pairs<Type> * pair;
  std::uint32_t word = 0;
#pragma unroll
  for (int bit = 0; bit < 32; ++bit)
    word |= (spread_pair<Type>(1U << bit, pair) & spread) != 0 ? 1U << bit : 0;
  return word;
}

// Each half of the warp takes a run of 32 columns, and writes its record if no earlier run has the same one.
template <Dtype Type>
__device__ void lay_out_records(const Matrix& packed, int first_row, int first_column,
                                std::byte* panel_scales) {
  const ScaleGroups groups = packed.groups;
  const int row = first_row + lane_index() % panel_rows;
  const int column = first_column + lane_index() / panel_rows * scale_columns;
  if (column >= packed.columns || (column > 0 && groups.from(column).skipped_columns > 0)) return;
  std::byte* record = panel_scales + groups.offset(Type, column);
  const float scale = load_one(groups.scale_dtype(), packed.scales + packed.scale_offset(row, column));
  const SplitPair parts =
      split(Type == Dtype::rowwise_fp8 ? scale * (fp8_to_f32 / widened_shortfall(Type)) : scale, 0);
  at<std::uint16_t>(record + 2 * rowwise_place(row)) = parts.high;
  if (groups.has_f32_scales)
    at<std::uint16_t>(record + TileScales<Type>::remainders_offset + 2 * rowwise_place(row)) = parts.low;
  if (groups.has_zero_points)
    record[groups.zero_points_offset() + rowwise_place(row)] =
        packed.scales[packed.zero_point_offset(row, column)];
}

// A lane writes the scales of two rows for 16 columns. The panel's last tile is followed by its global scale.
__device__ void lay_out_nvfp4_scales(const Matrix& packed, int first_row, int first_column,
                                     std::byte* scales) {
  const int lane = lane_index();
  const int column = first_column + lane % 4 * nvfp4_columns;
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + lane / 4 + half * 8;
    scales[2 * lane + half] =
        column < packed.columns ? packed.scales[packed.scale_offset(row, column)] : std::byte{};
  }
  if (lane > 0 || first_column + tile_columns < packed.columns) return;
  const float global = at<float>(packed.scales + packed.record_offset(first_row, 0) + nvfp4_global_offset);
  at<float>(scales + tile_scale_bytes(Dtype::nvfp4)) =
      with_global_scale(widened_shortfall(Dtype::nvfp4), global);
}

// A lane writes one scale, if the tile has that many.
template <Dtype Type>
__device__ void lay_out_scales(const Matrix& packed, int first_row, int first_column, std::byte* scales) {
  const int lane = lane_index();
  if constexpr (Type == Dtype::mxfp4) {
    constexpr int added_exponent = 126 - 32;
    const int column = first_column + lane % 4 / 2 * scale_columns;
    const int row = first_row + lane / 4 + lane % 2 * 8;
    const int code =
        column < packed.columns ? at<std::uint8_t>(packed.scales + packed.scale_offset(row, column)) : 0;
    at<std::uint8_t>(scales + lane) = code == 0 ? 0 : min(code + added_exponent, 255);
  } else if (lane < tile_columns / scale_columns) {
    const int column = first_column + lane * scale_columns;
    const float scale =
        column < packed.columns ? at<float>(packed.scales + packed.scale_offset(first_row, column)) : 0;
    const SplitPair parts = split(scale * (fp8_to_f32 / widened_shortfall(Type)), 0);
    at<std::uint32_t>(scales + 4 * lane) = (parts.high & 0xffff) | parts.low << 16;
  }
}

// A warp takes a tile. The grid is [panel][tile].
template <Dtype Type>
__global__ void lay_out_tiles(Matrix packed, std::byte* tiles, std::byte* scales) {
  await_earlier_kernels();
  const std::size_t tile = std::size_t{blockIdx.x} * gridDim.y + blockIdx.y;
  const int first_row = blockIdx.x * panel_rows;
  const int first_column = blockIdx.y * tile_columns;
  for (int word = 0; word < 16 / word_pairs<Type>; ++word) {
    std::uint32_t bits = 0;
#pragma unroll
    for (int pair = 0; pair < word_pairs<Type>; ++pair) {
      const int index = word * word_pairs<Type> + pair;
      const int row = first_row + lane_index() / 4 + index % 2 * 8;
      const int column = first_column + index / 2 * 8 + lane_index() % 4 * 2;
      bits |= gather_pair<Type>(
          spread_weight<Type>(packed, row, column) | spread_weight<Type>(packed, row, column + 1) << 16,
          pair);
    }
    at<std::uint32_t>(tiles + tile * tile_bytes(Type) + word_offset<Type>(lane_index(), word)) = bits;
  }
  scales += blockIdx.x * panel_scale_bytes(packed.type(), packed.columns);
  if constexpr (is_rowwise(Type)) {
    lay_out_records<Type>(packed, first_row, first_column, scales);
  } else if constexpr (Type == Dtype::nvfp4) {
    lay_out_nvfp4_scales(packed, first_row, first_column, scales + blockIdx.y * tile_scale_bytes(Type));
  } else {
    lay_out_scales<Type>(packed, first_row, first_column, scales + blockIdx.y * tile_scale_bytes(Type));
  }
}

}  // namespace

void launch_lay_out(cudaStream_t stream, const Matrix& packed, Dtype dtype, std::byte* values,
                    std::byte* scales) {
  if (!is_scaled(dtype)) {
    return launch(lay_out_rows, {stream, dim3(packed.rows), threads_for(packed.columns / 16)}, packed, dtype,
                  values);
  }
  const dim3 blocks(packed.rows / panel_rows, divide_up(packed.columns, tile_columns));
  with_scaled_type(dtype, [&]<Dtype Type> {
    launch(lay_out_tiles<Type>, {stream, blocks, warp_lanes}, packed, values, scales);
  });
}

}  // namespace baton::kernels::cuda
