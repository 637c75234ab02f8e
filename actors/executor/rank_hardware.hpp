// Chooses a rank's device, its collective, and the memory that its KV travels through.
#pragma once

#include <chrono>
#include <memory>
#include <set>
#include <vector>

#include "kernels/collective.hpp"
#include "kernels/device.hpp"
#include "kernels/transport/kv_link.hpp"
#include "model/shard.hpp"

namespace baton::actors {

// What a group computes on.
struct Processors {
  int threads = 1;        // For each rank, on a CPU.
  std::vector<int> gpus;  // By rank. None on a CPU.
  bool is_dummy = false;
  std::chrono::milliseconds dummy_step_time = {};
};

// NCCL wants a GPU for each rank.
inline bool needs_nccl(const std::vector<int>& gpus) {
  return gpus.size() > 1 && std::set(gpus.begin(), gpus.end()).size() == gpus.size();
}

struct RankHardware {
  std::unique_ptr<kernels::Device> device;
  std::unique_ptr<kernels::RemoteCollective> collective;  // Null when the group has one rank.
  kernels::KvMemory staging;
};

RankHardware open_hardware(const Processors& processors, model::Shard shard);

}  // namespace baton::actors
