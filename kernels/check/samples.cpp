#include "kernels/check/samples.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/ops/quantize.hpp"

namespace baton::kernels::check {
namespace {

MatrixType with_fullest_scales(Dtype dtype) {
  if (!is_rowwise(dtype)) return dtype;
  return {dtype, {.log2_columns = 7, .has_f32_scales = true, .has_zero_points = is_rowwise_integer(dtype)}};
}

float between(std::mt19937& random, float low, float high) {
  return std::uniform_real_distribution(low, high)(random);
}

void fill_rowwise_record(std::mt19937& random, MatrixType type, std::byte* record) {
  const auto [dtype, groups] = type;
  const int codes = dtype == Dtype::rowwise_int4 ? 16 : 256;
  const float largest = dtype == Dtype::rowwise_fp8 ? 448 : static_cast<float>(codes);
  for (int row = 0; row < panel_rows; ++row) {
    store_element(groups.scale_dtype(), between(random, 0.5F, 1) / largest,
                  record + row * groups.row_bytes(dtype));
    if (groups.has_zero_points)
      record[groups.zero_points_offset() + row] = static_cast<std::byte>(random() % codes - codes / 2);
  }
}

void fill_record(std::mt19937& random, MatrixType type, std::byte* record) {
  if (is_rowwise(type.dtype)) return fill_rowwise_record(random, type, record);
  if (type.dtype == Dtype::scaled_fp8)
    return store_element(Dtype::f32, between(random, 0.001F, 0.003F), record);
  if (type.dtype == Dtype::nvfp4) {
    std::generate_n(record, nvfp4_global_offset, [&] { return static_cast<std::byte>(random() % 127); });
    return;
  }
  for (std::size_t row = 0; row < panel_rows; ++row) {
    if (type.dtype == Dtype::mxfp4) {
      record[row] = static_cast<std::byte>(122 + random() % 4);
    } else {
      store_element(Dtype::bf16, between(random, -0.1F, 0.1F) / static_cast<float>(zero_point(type.dtype)),
                    record + 2 * row);
    }
  }
}

// Every record of a panel has the same global scale. Half of the panels divide by theirs.
void fill_global_scales(std::mt19937& random, const Matrix& matrix, std::byte* scales) {
  for (int row = 0; row < matrix.rows; row += panel_rows) {
    const float divisor = between(random, 2000, 4000);
    for (int column = 0; column < matrix.columns; column += scale_columns) {
      store_element(Dtype::f32, row / panel_rows % 2 == 0 ? 1 / divisor : -divisor,
                    scales + matrix.record_offset(row, column) + nvfp4_global_offset);
    }
  }
}

}  // namespace

const char* name_of(Dtype dtype) {
  constexpr std::array names{"f32",  "bf16", "f16",   "fp8",         "fp8",          "MXFP4",
                             "int8", "int4", "NVFP4", "rowwise fp8", "rowwise int8", "rowwise int4"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::vector<float> coarse_floats(std::mt19937& random, std::size_t count, float bound) {
  std::vector<float> values(count);
  for (float& value : values)
    value = bound * static_cast<float>(static_cast<int>(random() % 511) - 255) / 256;
  return values;
}

RandomMatrix::RandomMatrix(std::mt19937& random, Dtype dtype, int rows, int columns)
    : RandomMatrix(random, with_fullest_scales(dtype), rows, columns) {}

RandomMatrix::RandomMatrix(std::mt19937& random, MatrixType type, int rows, int columns)
    : storage(Matrix::dense_bytes(type, rows, columns)),
      matrix(Matrix::dense(storage.data(), type, rows, columns)) {
  const Dtype dtype = type.dtype;
  const std::size_t value_bytes = bytes_of(dtype, columns) * rows;
  if (!is_scaled(dtype)) {
    for (std::size_t at = 0; at < value_bytes; at += element_bytes(dtype)) {
      store_element(dtype, std::uniform_real_distribution(-1.0F, 1.0F)(random), &storage[at]);
    }
    return;
  }
  const bool is_e4m3 = dtype == Dtype::scaled_fp8 || dtype == Dtype::rowwise_fp8;
  for (std::byte& stored : std::span(storage).first(value_bytes)) {
    const auto code = random() % 256;
    stored = static_cast<std::byte>(is_e4m3 && code % 128 == 127 ? 0 : code);
  }
  for (std::size_t at = value_bytes; at < storage.size(); at += type.groups.record_bytes(dtype))
    fill_record(random, type, &storage[at]);
  if (dtype == Dtype::nvfp4) fill_global_scales(random, matrix, storage.data() + value_bytes);
}

Activations DeviceArrays::table(const std::vector<float>& values, int rows, int width, Dtype dtype) {
  const std::size_t row_bytes = sizeof(float) * width;
  std::vector<std::byte> bytes(values.size() * sizeof(float), std::byte{0xff});
  for (std::size_t index = 0; index < values.size(); ++index) {
    store_element(dtype, values[index],
                  &bytes[index / width * row_bytes + index % width * element_bytes(dtype)]);
  }
  return {reinterpret_cast<float*>(repeated(bytes, row_bytes * rows)), rows, width, dtype};
}

Activations DeviceArrays::blank_table(int rows, int width, Dtype dtype) {
  const std::vector<std::byte> bytes(sizeof(float) * rows * width, std::byte{0xff});
  return {reinterpret_cast<float*>(copy_of(bytes)), rows, width, dtype};
}

std::vector<float> DeviceArrays::read(const Activations& table) {
  const std::vector<float> stored = read(table.data, table.values().size());
  std::vector<float> values(stored.size());
  for (std::size_t first = 0; first < values.size(); first += table.width) {
    load_elements(table.dtype, reinterpret_cast<const std::byte*>(&stored[first]),
                  std::span(values).subspan(first, table.width));
  }
  return values;
}

std::vector<std::int32_t> pages_backwards(int count) {
  std::vector<std::int32_t> pages(count);
  std::iota(pages.rbegin(), pages.rend(), 0);
  return pages;
}

std::vector<float> side_by_side(const std::vector<float>& first, const std::vector<float>& second,
                                int tokens) {
  std::vector<float> both;
  for (int token = 0; token < tokens; ++token) {
    for (const std::vector<float>* values : {&first, &second}) {
      const std::ptrdiff_t width = std::ssize(*values) / tokens;
      both.insert(both.end(), values->begin() + token * width, values->begin() + (token + 1) * width);
    }
  }
  return both;
}

}  // namespace baton::kernels::check
