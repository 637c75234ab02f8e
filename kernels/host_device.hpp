// The part that the CPU and reference devices share: their memory is the host's, and each call is complete on
// return. Lookups and copies have no arithmetic, so they are shared too.
#pragma once

#include "kernels/device.hpp"

namespace baton::kernels {

class HostDevice : public Device {
 public:
  Buffer allocate(std::size_t bytes) override;
  Matrix place(const Matrix& host) override { return host; }
  const float* place(std::span<const float> host) override { return host.data(); }
  void upload(std::span<const std::byte> host, void* target) override;
  void download(const void* source, std::span<std::byte> host) override;
  void synchronize() override {}
  void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> host) override;
  void scatter(std::span<const std::byte> host, std::span<const std::span<std::byte>> pieces) override;
  void embed(const Embed& op) override;
  void copy_rows(const CopyRows& op) override;
};

}  // namespace baton::kernels
