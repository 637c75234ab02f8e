// Random inputs in host memory, and the CPU devices to compare with the reference.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "kernels/cpu/device.hpp"

namespace baton::kernels::testing {

inline std::vector<float> random_floats(std::size_t count, float bound = 1) {
  static std::mt19937 random(1);
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(random);
  return values;
}

// Activations that own their values.
struct Table {
  Table(int row_count, int row_width, float bound = 1)
      : rows(row_count), width(row_width), values(random_floats(std::size_t{1} * rows * width, bound)) {}

  Activations view() { return {values.data(), rows, width}; }

  int rows;
  int width;
  std::vector<float> values;
};

// NaN counts as a mismatch.
inline void check_close(const std::vector<float>& actual, const std::vector<float>& expected,
                        double tolerance) {
  REQUIRE(actual.size() == expected.size());
  std::size_t mismatches = 0;
  for (std::size_t index = 0; index < actual.size(); ++index) {
    const double allowed = tolerance * (1 + std::abs(expected[index]));
    if (!(std::abs(actual[index] - expected[index]) <= allowed)) ++mismatches;
  }
  CHECK(mismatches == 0);
}

// On every instruction set that this machine has.
inline void for_each_cpu_device(const std::function<void(Device&)>& check) {
  for (const cpu::SimdKernels* kernels : cpu::supported_kernels()) {
    const auto device = cpu::make_device(*kernels, 3);
    const std::string numerics = device->numerics_id();
    CAPTURE(numerics);
    check(*device);
  }
}

inline Device& reference_device() {
  static const auto device = make_reference_device();
  return *device;
}

}  // namespace baton::kernels::testing
