// The host tier as one rank sees it. For a GPU it is pinned piece by piece, as slots come into use: pinning
// it all at start would take minutes, and memory that the tier may never need.
#pragma once

#include <algorithm>
#include <map>
#include <numeric>

#include "actors/hicache/host_pool.hpp"
#include "kernels/gpu.hpp"

namespace baton::actors {

class PinnedHostPool {
 public:
  // `gpu` is null on a CPU.
  PinnedHostPool(const HostPool& pool, kernels::GpuDevice* gpu) : pool_(pool), gpu_(gpu) {}

  // A piece that CUDA refuses to pin is still copied, only more slowly.
  std::span<std::byte> slot(int number) {
    const std::span<std::byte> bytes = pool_.slot(number);
    if (gpu_ == nullptr) return bytes;
    const int piece_slots = slots_of_piece(bytes.size());
    const int first = number - number % piece_slots;
    if (const auto [pin, is_new] = pins_.try_emplace(first); is_new) {
      pin->second =
          gpu_->pin({pool_.slot(first).data(), std::min(piece_slots, pool_.slots() - first) * bytes.size()});
    }
    return bytes;
  }

 private:
  // CUDA pins whole pages of memory, and refuses a copy that spans two pieces. So a piece is whole slots and
  // whole pages.
  static int slots_of_piece(std::size_t slot_bytes) {
    constexpr std::size_t memory_page_bytes = 4096;
    constexpr std::size_t least_bytes = 32 << 20;
    const std::size_t unit = std::lcm(slot_bytes, memory_page_bytes);
    return static_cast<int>((least_bytes + unit - 1) / unit * unit / slot_bytes);
  }

  const HostPool& pool_;
  kernels::GpuDevice* gpu_;
  std::map<int, kernels::Buffer> pins_;  // By first slot.
};

}  // namespace baton::actors
