// All the machines of a cluster. It starts a worker again whenever it has stopped, as a service manager does.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "actors/sim/machine.hpp"

namespace baton::sim {

class Site {
 public:
  Site(World& world, const Scenario& scenario);

  Hardware& hardware() { return hardware_; }
  Machine& front_machine() { return machines_.front(); }
  Machine& machine_of(const Process& process) { return machines_.at(process.id.boot()); }
  // Those that run.
  std::vector<Machine*> workers();

  void stop_restarting() { restarts_ = false; }

 private:
  void boot(const std::string& name);
  void restart_once_stopped(Machine& worker);

  const Scenario& scenario_;
  Hardware hardware_;
  std::deque<Machine> machines_;  // By boot.
  bool restarts_ = true;
};

}  // namespace baton::sim
