// What the simulated devices share: the model, their speed, the way to each other, and what goes wrong.
#pragma once

#include <functional>
#include <map>

#include "actors/sim/toy_model.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

class Device;

// What becomes of the transfers that start during a spell of trouble.
struct Weather {
  Time until{};
  Duration delay{};
  bool fails = false;  // The sender is told so at once.
  bool lands = true;   // Even if it was.
};

struct Hardware {
  World& world;
  ToyModel model;
  Duration step_time = 5ms;
  Duration token_time = 1ms;
  Weather weather;
  std::map<const Process*, Device*> devices;  // Only for looking up.
  std::function<void(Process&)> on_poison;

  Device& device_of(const msg::Process& rank) const { return *devices.at(world.find(rank)); }
};

}  // namespace baton::sim
