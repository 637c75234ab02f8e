// The KV transfer worker's memory on a real rank: the device's KV pool, and the host tier.
#pragma once

#include <array>
#include <utility>

#include "actors/rank/executor/kv_memory.hpp"
#include "actors/rank/executor/pinned_host_pool.hpp"
#include "model/cache/kv_cache.hpp"

namespace baton::actors {

class DeviceKvMemory final : public KvMemory {
 public:
  DeviceKvMemory(kernels::Device& device, model::KvCache& cache, PinnedHostPool host)
      : device_(device), cache_(cache), host_(std::move(host)) {}

  const model::CacheLayout& layout() const override { return cache_.layout(); }

  void gather(const msg::KvHeader& header, std::span<const model::KvPart> parts,
              std::span<const std::int32_t> pages, std::span<std::byte> buffer) override {
    cache_.gather(parts, pages, header.first_token(), header.tokens(), buffer);
  }
  void scatter(const msg::KvHeader& header, std::span<const model::KvPart> parts,
               std::span<const std::int32_t> pages, std::span<const std::byte> buffer) override {
    cache_.scatter(parts, pages, header.first_token(), header.tokens(), buffer);
  }

  void save(std::int32_t page, bool is_state, int slot) override {
    cache_.save(page, is_state, host_.slot(slot));
  }
  void load(std::int32_t page, bool is_state, int slot) override {
    cache_.load(page, is_state, host_.slot(slot));
  }

  void copy_to_device(std::span<const std::byte> host, std::span<std::byte> device) override {
    device_.scatter(host, std::array{device});
  }
  void copy_from_device(std::span<std::byte> device, std::span<std::byte> host) override {
    device_.gather(std::array{device}, host);
  }

 private:
  kernels::Device& device_;
  model::KvCache& cache_;
  PinnedHostPool host_;
};

}  // namespace baton::actors
