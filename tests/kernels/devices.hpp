// The devices to compare with the reference, and arrays in their memory.
#pragma once

#include <functional>
#include <vector>

#include "kernels/device.hpp"
#include "tests/kernels/arrays.hpp"

namespace baton::kernels::testing {

// Every instruction set that this CPU has; or GPU 0, if BATON_TEST_DEVICE is "cuda".
void for_each_device(const std::function<void(Device&)>& check);

Device& reference_device();

// Holds what `run` returns on each device to what it returns on the reference.
void check_against_reference(const std::function<std::vector<float>(Device&)>& run, double tolerance);

bool is_gpu(const Device& device);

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

  template <class T>
  std::vector<T> read(const T* values, std::size_t count) {
    std::vector<T> copy(count);
    device_.download(values, std::as_writable_bytes(std::span(copy)));
    device_.synchronize();
    return copy;
  }

  Activations copy_of(const Table& table, Dtype dtype = Dtype::f32);
  std::vector<float> read(const Activations& table);

 private:
  Device& device_;
  std::vector<Buffer> buffers_;
};

}  // namespace baton::kernels::testing
