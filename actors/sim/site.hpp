// All the machines of a cluster. It starts a node again whenever it has stopped, as a service manager does.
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
  Lineups& lineups() { return lineups_; }
  Etcd& etcd() { return etcd_; }
  // The latest boot of the first node, which may have stopped.
  Machine& first_machine() { return *first_; }
  Machine& machine_of(const Process& process) { return machines_.at(process.id.boot() - 1); }
  std::vector<Machine*> running();
  // The running machines besides the first.
  std::vector<Machine*> workers();
  // The machine whose coordinator was started last, of those that live. Null if there is none.
  Machine* coordinating();
  // The gateways that live.
  std::vector<Front*> fronts();
  void stop_restarting() { restarts_ = false; }

 private:
  void boot(const config::Node& node);
  void restart_once_stopped(Machine& machine);

  const Scenario& scenario_;
  Hardware hardware_;
  Etcd etcd_;
  Lineups lineups_;
  std::deque<Machine> machines_;  // By boot, from 1.
  std::vector<Machine*> front_machines_;
  Machine* first_ = nullptr;
  bool restarts_ = true;
};

}  // namespace baton::sim
