// One `baton up`. It stands in for the operating system and the node's process edge: it starts, samples,
// kills and reaps.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "actors/sim/device.hpp"
#include "actors/sim/disk.hpp"
#include "actors/sim/etcd.hpp"
#include "actors/sim/front.hpp"
#include "actors/sim/lineups.hpp"
#include "actors/sim/scenario.hpp"

namespace baton::sim {

class Machine {
 public:
  Machine(Hardware& hardware, Etcd& etcd, Lineups& lineups, const Scenario& scenario,
          const config::Node& node, std::uint64_t boot);

  const config::Config& config() const { return config_; }

  const Scenario& scenario() const { return scenario_; }
  Hardware& hardware() { return hardware_; }
  Process& node_process() { return node_; }
  // Each is null while there is none.
  Front* front();
  Process* coordinator();
  std::vector<Process*> processes();
  // Set once the node has exited: empty after an orderly stop.
  const std::optional<std::string>& exit_error() const { return exit_error_; }

  void kill(Process& process, const std::string& signal);
  void terminate();
  // As SIGHUP does.
  void reload();
  // Whether its ranks are those of its config.
  bool runs_its_lineup();
  // As when the power fails.
  void halt();

  void on(const msg::StartProcess& start);
  void on(const msg::KillProcess& order);
  void on(const msg::SampleProcess& sample);
  void on(const msg::SignalProcess&) {}  // Its faults do not come through the console.
  void on(const msg::Exit& exit);
  void on(const msg::ReadConfig& order);

 private:
  const msg::GroupShape& shape_for(const msg::StartProcess& start) const;
  void demand_memory();
  void load(Process& process);
  void spawn_first_actors(Process& process);
  void report_start(const Process& process);

  World& world_;
  const Scenario& scenario_;
  Hardware& hardware_;
  Lineups& lineups_;
  config::Config config_;
  std::vector<msg::Lineup> readings_;  // Of its config. The first is the one that it started with.
  std::map<const Process*, msg::GroupShape> shapes_;  // Of its ranks.
  Process& node_;
  std::unique_ptr<Outbox> outbox_;
  std::optional<FakeElectionEdge> election_;
  std::vector<Process*> processes_;
  Process* coordinator_ = nullptr;
  std::deque<Front> fronts_;
  std::deque<Device> devices_;
  std::deque<Disk> disks_;
  std::optional<std::string> exit_error_;
};

}  // namespace baton::sim
