#include "actors/sim/site.hpp"

namespace baton::sim {

Site::Site(World& world, const Scenario& scenario)
    : scenario_(scenario),
      hardware_{.world = world,
                .model = scenario.model,
                .step_cost = scenario.step_cost,
                .longest_copy = scenario.longest_copy,
                .on_gpus = scenario.on_gpus},
      etcd_(world.clock()),
      lineups_(scenario.groups) {
  hardware_.hasher = {scenario.config.cluster.prefix_cache ? hardware_.hasher.secret() : "",
                      ToyModel::page_tokens, scenario.model.reads_next_token};
  if (scenario.config.nodes.empty()) boot({});
  for (const config::Node& node : scenario.config.nodes) boot(node);
}

std::vector<Machine*> Site::running() {
  std::vector<Machine*> running;
  for (Machine& machine : machines_) {
    if (machine.node_process().is_alive()) running.push_back(&machine);
  }
  return running;
}

std::vector<Machine*> Site::workers() {
  std::vector<Machine*> workers = running();
  std::erase(workers, first_);
  return workers;
}

Machine* Site::coordinating() {
  Machine* latest = nullptr;
  for (Machine* machine : front_machines_) {
    const Process* coordinator = machine->coordinator();
    if (coordinator != nullptr &&
        (latest == nullptr || coordinator->started_at > latest->coordinator()->started_at))
      latest = machine;
  }
  return latest;
}

std::vector<Front*> Site::fronts() {
  std::vector<Front*> fronts;
  for (Machine* machine : front_machines_) {
    if (machine->front() != nullptr) fronts.push_back(machine->front());
  }
  return fronts;
}

void Site::boot(const config::Node& node) {
  Machine& machine =
      machines_.emplace_back(hardware_, etcd_, lineups_, scenario_, node, machines_.size() + 1);
  if (scenario_.config.is_first(node)) first_ = &machine;
  if (!machine.config().is_worker()) front_machines_.push_back(&machine);
  if (!scenario_.config.nodes.empty()) restart_once_stopped(machine);
}

void Site::restart_once_stopped(Machine& machine) {
  hardware_.world.clock().after(scenario_.restart_delay, [this, &machine] {
    if (!restarts_) return;
    machine.node_process().is_alive() ? restart_once_stopped(machine) : boot(machine.config().node);
  });
}

}  // namespace baton::sim
