// The device that model code is written against.
//
// A device has one queue. Operations, uploads and downloads take effect in the order of their calls, which
// come from one thread, and may still be running when a call returns. The host never reads device memory.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "kernels/ops.hpp"

namespace baton::kernels {

// Owns device memory. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

class Device {
 public:
  virtual ~Device() = default;

  // Names the back end, instruction set and kernel version. Equal ids give equal bits.
  virtual std::string numerics_id() const = 0;

  // Zeroed. On a CPU it takes up memory only as it is touched.
  virtual Buffer allocate(std::size_t bytes) = 0;

  // Makes constants in host memory readable by operations, for the life of the device. The host's copy must
  // live as long: a CPU reads it in place, which is how ranks share one copy of the weights.
  virtual Matrix place(const Matrix& host) = 0;
  virtual const float* place(std::span<const float> host) = 0;

  // The host memory must be left alone until `synchronize` returns.
  virtual void upload(std::span<const std::byte> host, void* target) = 0;
  virtual void download(const void* source, std::span<std::byte> host) = 0;
  virtual void synchronize() = 0;

  // Copy between pieces of device memory and their concatenation on the host. These bypass the queue: they
  // are complete on return, and safe from any thread for memory that no queued operation uses.
  virtual void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> host) = 0;
  virtual void scatter(std::span<const std::byte> host, std::span<const std::span<std::byte>> pieces) = 0;

  virtual void embed(const Embed& op) = 0;
  virtual void copy_rows(const CopyRows& op) = 0;
  virtual void add_norm(const AddNorm& op) = 0;
  // The products are independent of each other, and may run at once.
  virtual void matmul(std::span<const Matmul> ops) = 0;
  virtual void rotate_and_store(const RotateAndStore& op) = 0;
  virtual void attention(const Attention& op) = 0;
  virtual void draw(const Draw& op) = 0;
};

// Vectorised for the best of AVX-512, AVX2 and NEON that this CPU has; with none of them, the reference.
// `threads` counts the calling thread.
std::unique_ptr<Device> make_cpu_device(int threads);

// The plain twin of every kernel: scalar, on one thread.
std::unique_ptr<Device> make_reference_device();

}  // namespace baton::kernels
