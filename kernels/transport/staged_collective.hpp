// Collectives on device memory, staged through a collective on host memory. This is for ranks that share a
// GPU, which NCCL does not allow. Each call waits for the device's queue to empty.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "kernels/collective.hpp"
#include "kernels/device.hpp"

namespace baton::kernels {

class StagedCollective final : public RemoteCollective {
 public:
  StagedCollective(Device& device, std::unique_ptr<RemoteCollective> on_host)
      : device_(device), on_host_(std::move(on_host)) {}

  std::string address() const override { return on_host_->address(); }
  void connect(const std::vector<std::string>& addresses) override { on_host_->connect(addresses); }
  void abort() override { on_host_->abort(); }

  void all_reduce(std::span<float> values) override {
    const std::span<std::byte> staged = stage(std::as_bytes(values));
    on_host_->all_reduce(std::span(staging_).first(values.size()));
    device_.upload(staged, values.data());
  }

  void all_gather(std::span<std::byte> blocks) override {
    const std::span<std::byte> staged = stage(blocks);
    on_host_->all_gather(staged);
    device_.upload(staged, blocks.data());
  }

 private:
  std::span<std::byte> stage(std::span<const std::byte> on_device) {
    staging_.resize((on_device.size() + sizeof(float) - 1) / sizeof(float));
    const std::span<std::byte> staged = std::as_writable_bytes(std::span(staging_)).first(on_device.size());
    device_.download(on_device.data(), staged);
    device_.synchronize();
    return staged;
  }

  Device& device_;
  std::unique_ptr<RemoteCollective> on_host_;
  std::vector<float> staging_;
};

}  // namespace baton::kernels
