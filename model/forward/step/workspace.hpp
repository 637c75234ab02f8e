// Typed arrays in device memory, sized once so that a step allocates nothing.
#pragma once

#include <cassert>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/device.hpp"

namespace baton::model {

// Allocates a runner's arrays and counts their bytes. Without a device it only counts, which is how the
// memory plan comes from the same code as the allocations.
class Workspace {
 public:
  explicit Workspace(kernels::Device* device) : device_(device) {}

  template <class T>
  T* array(std::size_t count) {
    bytes_ += count * sizeof(T);
    if (device_ == nullptr) return nullptr;
    return reinterpret_cast<T*>(buffers_.emplace_back(device_->allocate(count * sizeof(T))).get());
  }

  kernels::Activations activations(int rows, int width) {
    return {array<float>(static_cast<std::size_t>(rows) * width), rows, width};
  }

  template <class T>
  std::vector<T> host_array(std::size_t capacity) {
    bytes_ += capacity * sizeof(T);
    std::vector<T> values;
    if (device_ != nullptr) values.reserve(capacity);
    return values;
  }

  // Constants that no checkpoint holds.
  const float* constants(std::vector<float> values) {
    bytes_ += values.size() * sizeof(float);
    return device_ != nullptr ? device_->place(constants_.emplace_back(std::move(values))) : nullptr;
  }

  kernels::Device* device() const { return device_; }
  std::size_t bytes() const { return bytes_; }

 private:
  kernels::Device* device_;
  std::vector<kernels::Buffer> buffers_;
  std::vector<std::vector<float>> constants_;  // Kept, because a CPU reads them in place.
  std::size_t bytes_ = 0;
};

// An array in host memory and its copy on the device.
template <class T>
struct Mirrored {
  Mirrored(Workspace& workspace, std::size_t most)
      : host(workspace.host_array<T>(most)), on_device(workspace.array<T>(most)), capacity(most) {}

  void upload(kernels::Device& device) const {
    assert(host.size() <= capacity);
    device.upload(std::as_bytes(std::span(host)), on_device);
  }

  std::vector<T> host;
  T* on_device;
  std::size_t capacity;
};

}  // namespace baton::model
