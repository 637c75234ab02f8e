#include "kernels/check/samples.hpp"

#include <array>

#include "kernels/ops/quantize.hpp"

namespace baton::kernels::check {

const char* name_of(Dtype dtype) {
  constexpr std::array names{"f32", "bf16", "f16", "fp8", "fp8", "MXFP4", "int8", "int4"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::vector<float> coarse_floats(std::mt19937& random, std::size_t count, float bound) {
  std::vector<float> values(count);
  for (float& value : values)
    value = bound * static_cast<float>(static_cast<int>(random() % 511) - 255) / 256;
  return values;
}

RandomMatrix::RandomMatrix(std::mt19937& random, Dtype dtype, int rows, int columns)
    : storage(Matrix::dense_bytes(dtype, rows, columns)),
      matrix(Matrix::dense(storage.data(), dtype, rows, columns)) {
  const std::size_t value_bytes = bytes_of(dtype, columns) * rows;
  if (!is_scaled(dtype)) {
    for (std::size_t at = 0; at < value_bytes; at += element_bytes(dtype)) {
      store_element(dtype, std::uniform_real_distribution(-1.0F, 1.0F)(random), &storage[at]);
    }
    return;
  }
  for (std::byte& stored : std::span(storage).first(value_bytes)) {
    const auto code = random() % 256;
    stored = static_cast<std::byte>(dtype == Dtype::scaled_fp8 && code % 128 == 127 ? 0 : code);
  }
  const std::size_t scale_size = dtype == Dtype::scaled_fp8 ? sizeof(float) : row_scale_bytes(dtype);
  for (std::size_t at = value_bytes; at < storage.size(); at += scale_size) {
    if (dtype == Dtype::mxfp4) {
      storage[at] = static_cast<std::byte>(122 + random() % 4);
    } else if (is_integer(dtype)) {
      const float largest = std::uniform_real_distribution(-0.1F, 0.1F)(random);
      store_element(Dtype::bf16, largest / static_cast<float>(zero_point(dtype)), &storage[at]);
    } else {
      store_element(Dtype::f32, std::uniform_real_distribution(0.001F, 0.003F)(random), &storage[at]);
    }
  }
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
