// What the simulated devices share: the model, their speed, the way to each other, and what goes wrong.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "actors/hicache/page_hasher.hpp"
#include "actors/rank/step_cost.hpp"
#include "actors/sim/toy_model.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

class Device;
class FakeKvLink;

// What becomes of the transfers that start during a spell of trouble.
struct TransferTrouble {
  Time until{};
  Duration delay{};
  bool fails = false;  // The sender is told so at once.
  bool lands = true;   // Even if it was.
};

struct Hardware {
  World& world;
  ToyModel model;
  StepTerms step_cost;
  Duration shortest_copy{};  // To or from the host tier.
  Duration longest_copy{};
  TransferTrouble trouble;
  std::map<const Process*, Device*> devices;  // Only for looking up.
  std::map<std::string, FakeKvLink*> links;   // By address.
  std::function<void(Process&)> on_poison;
  std::set<std::string, std::less<>> groups_of_other_numerics;
  std::set<std::string, std::less<>> miscomputing_groups;  // Their logprobs are off, and their tokens right.
  bool on_gpus = false;
  PageHasher hasher{"the simulation's secret", ToyModel::page_tokens};

  // Both outlive every process. Each node has a pool, and all share the storage.
  std::map<std::pair<std::string, int>, std::vector<Cell>> host_pool;
  std::map<msg::PageKey, std::vector<Cell>> stored;
  Time disk_hangs_until{};
  Time disk_full_until{};

  std::vector<Cell>& host_slot(const msg::Process& user, int slot) {
    return host_pool.try_emplace({user.node(), slot}, ToyModel::page_tokens * model.kv_heads).first->second;
  }
  Device& device_of(const msg::Process& rank) const { return *devices.at(world.find(rank)); }
};

}  // namespace baton::sim
