// Random inputs in host memory, and how results are compared.
#pragma once

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "kernels/check/samples.hpp"

namespace baton::kernels::testing {

using check::step_of;
using check::sum_tolerance;

// Starts again with each test case, so that one has the same inputs alone as among the others.
inline std::mt19937& random_engine() {
  static std::mt19937 engine;
  static const void* seeded_for = nullptr;
  const void* test_case = doctest::getContextOptions()->currentTest;
  if (std::exchange(seeded_for, test_case) != test_case) engine.seed(1);
  return engine;
}

inline std::vector<float> random_floats(std::size_t count, float bound = 1) {
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(random_engine());
  return values;
}

inline float rounded(Dtype dtype, float value) {
  std::array<std::byte, sizeof(float)> element{};
  store_element(dtype, value, element.data());
  return load_element(dtype, element.data());
}

// Activations that own their values.
struct Table {
  Table(int row_count, int row_width, float bound = 1)
      : rows(row_count), width(row_width), values(random_floats(std::size_t{1} * rows * width, bound)) {}

  Activations view() { return {values.data(), rows, width}; }

  // To values that every 16-bit type holds exactly, so that a narrow operand loses nothing.
  void coarsen() {
    for (float& value : values) value = rounded(Dtype::bf16, rounded(Dtype::f16, value));
  }

  int rows;
  int width;
  std::vector<float> values;
};

inline std::vector<float> joined(std::vector<float> first, const std::vector<float>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// NaN counts as a mismatch.
inline void check_close(const std::vector<float>& actual, const std::vector<float>& expected,
                        double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t index = 0; index < actual.size(); ++index) {
    const double allowed = tolerance * (1 + std::abs(expected[index]));
    if (std::abs(actual[index] - expected[index]) <= allowed) continue;
    FAIL_CHECK("element " << index << " is " << actual[index] << ", not " << expected[index]);
    return;
  }
}

}  // namespace baton::kernels::testing
