// Stands in for the operating system and the node's process edge: it starts, samples, kills and reaps.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "actors/sim/device.hpp"
#include "actors/sim/disk.hpp"
#include "actors/sim/front.hpp"
#include "actors/sim/scenario.hpp"

namespace baton::sim {

class Machine {
 public:
  // Starts the node, as `baton up` does.
  Machine(World& world, const Scenario& scenario);

  const Scenario& scenario() const { return scenario_; }
  Hardware& hardware() { return hardware_; }
  Process& node_process() { return node_; }
  // Null while there is none.
  Front* front();
  // Set once the node has exited: empty after an orderly stop.
  const std::optional<std::string>& exit_error() const { return exit_error_; }

  void kill(Process& process, const std::string& signal);
  void terminate();

  void on(const msg::StartProcess& start);
  void on(const msg::KillProcess& order);
  void on(const msg::SampleProcess& sample);
  void on(const msg::SignalProcess&) {}  // Its faults do not come through the console.
  void on(const msg::Exit& exit);

 private:
  void load(Process& process);
  void load_front(Process& process);
  void load_hicache(Process& process);
  void load_rank(Process& process);
  void report_start(const Process& process);

  World& world_;
  const Scenario& scenario_;
  Hardware hardware_;
  Process& node_;
  std::unique_ptr<Outbox> outbox_;
  std::deque<Front> fronts_;
  std::deque<Device> devices_;
  std::deque<Disk> disks_;
  std::optional<std::string> exit_error_;
};

}  // namespace baton::sim
