// Random inputs for a kernel, and their copies in a device's memory.
#pragma once

#include <random>
#include <vector>

#include "kernels/device.hpp"

namespace baton::kernels::check {

// A sum of a few hundred terms of size 1 in f32 errs by about sqrt(n) steps of 2^-24 of its partial sums.
inline constexpr double sum_tolerance = 2e-5;

// The largest relative gap between two neighbouring values of the type. f32 counts as exact.
constexpr double step_of(Dtype dtype) {
  if (dtype == Dtype::fp8) return 0x1p-3;
  // A step is 2^-7 of a block's largest value, which after rotation is up to four times a typical one.
  if (dtype == Dtype::int8) return 0x1p-5;
  if (dtype == Dtype::bf16) return 0x1p-7;
  return dtype == Dtype::f16 ? 0x1p-10 : 0;
}

// Tensor cores take each weight of the softmax in bf16, and values are at most 1.
constexpr double attention_tolerance(Dtype kv) {
  return sum_tolerance + (kv == Dtype::f32 ? 0 : step_of(Dtype::bf16));
}

const char* name_of(Dtype dtype);

// Random values that every 16-bit type holds exactly, so that 16-bit operands lose nothing. `bound` is a
// power of two.
std::vector<float> coarse_floats(std::mt19937& random, std::size_t count, float bound = 1);

// Random weights of magnitude at most about 1. A quantized type uses every code except NaN.
struct RandomMatrix {
  // A rowwise type gets groups of 128 columns, with f32 scales, and with zero points if it can have them.
  RandomMatrix(std::mt19937& random, Dtype dtype, int rows, int columns);
  RandomMatrix(std::mt19937& random, MatrixType type, int rows, int columns);

  std::vector<std::byte> storage;
  Matrix matrix;
};

// Each array is an allocation of its own, so that a sanitizer sees an access past it.
class DeviceArrays {
 public:
  explicit DeviceArrays(Device& device) : device_(device) {}

  template <class T>
  T* copy_of(const std::vector<T>& values) {
    std::byte* copy = buffers_.emplace_back(device_.allocate(values.size() * sizeof(T))).get();
    device_.upload(std::as_bytes(std::span(values)), copy);
    return reinterpret_cast<T*>(copy);
  }

  // An array of `count` elements, filled by repeating `values`.
  template <class T>
  T* repeated(const std::vector<T>& values, std::size_t count) {
    std::vector<T> all;
    all.reserve(count + values.size());
    while (all.size() < count) all.insert(all.end(), values.begin(), values.end());
    all.resize(count);
    return copy_of(all);
  }

  template <class T>
  std::vector<T> read(const T* values, std::size_t count) {
    std::vector<T> copy(count);
    device_.download(values, std::as_writable_bytes(std::span(copy)));
    device_.synchronize();
    return copy;
  }

  // A table whose rows repeat the rows of `values`.
  Activations table(const std::vector<float>& values, int rows, int width, Dtype dtype = Dtype::f32);
  // A table filled with NaN.
  Activations blank_table(int rows, int width, Dtype dtype = Dtype::f32);
  std::vector<float> read(const Activations& table);

 private:
  Device& device_;
  std::vector<Buffer> buffers_;
};

// A page table whose pages are out of order.
std::vector<std::int32_t> pages_backwards(int count);

// Joins two tables token by token: a token's values from `first`, and then its values from `second`.
std::vector<float> side_by_side(const std::vector<float>& first, const std::vector<float>& second,
                                int tokens);

}  // namespace baton::kernels::check
