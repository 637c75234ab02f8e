#include "actors/sim/site.hpp"

namespace baton::sim {

Site::Site(World& world, const Scenario& scenario)
    : scenario_(scenario),
      hardware_{.world = world,
                .model = scenario.model,
                .step_cost = scenario.step_cost,
                .longest_copy = scenario.longest_copy,
                .on_gpus = scenario.on_gpus} {
  if (!scenario.config.cluster.prefix_cache) hardware_.hasher = {"", ToyModel::page_tokens};
  for (const msg::GroupShape& group : scenario.groups) {
    if (group.numerics_id() == ToyModel::other_numerics)
      hardware_.groups_of_other_numerics.insert(group.name());
  }
  machines_.emplace_back(hardware_, scenario, "", 0);
  for (std::size_t index = 1; index < scenario.config.nodes.size(); ++index)
    boot(scenario.config.nodes[index].name);
}

std::vector<Machine*> Site::workers() {
  std::vector<Machine*> running;
  for (Machine& machine : machines_) {
    if (&machine != &front_machine() && machine.node_process().is_alive()) running.push_back(&machine);
  }
  return running;
}

void Site::boot(const std::string& name) {
  restart_once_stopped(machines_.emplace_back(hardware_, scenario_, name, machines_.size()));
}

void Site::restart_once_stopped(Machine& worker) {
  hardware_.world.clock().after(scenario_.restart_delay, [this, &worker] {
    if (!restarts_) return;
    worker.node_process().is_alive() ? restart_once_stopped(worker) : boot(worker.node_process().id.node());
  });
}

}  // namespace baton::sim
