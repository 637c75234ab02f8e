#include "actors/sim/machine.hpp"

#include <algorithm>

#include "actors/supervisor/children.hpp"

namespace baton::sim {

Machine::Machine(World& world, const Scenario& scenario)
    : world_(world),
      scenario_(scenario),
      hardware_{.world = world,
                .model = scenario.model,
                .prompt_step = scenario.prompt_step,
                .decode_step = scenario.decode_step,
                .longest_copy = scenario.longest_copy},
      node_(world.start(node_of({}))),
      outbox_(world.outbox(process_edge(node_.id).address)) {
  node_.listens = true;
  if (!scenario.config.cluster.prefix_cache) hardware_.hasher = {"", ToyModel::page_tokens};
  world.attach(process_edge(node_.id), *this);
  for (auto& [path, actor] : node_actors(scenario.config, scenario.groups, 0)) {
    world.spawn(node_, path, std::move(actor));
  }
}

Front* Machine::front() {
  return fronts_.empty() || !fronts_.back().process.is_alive() ? nullptr : &fronts_.back();
}

void Machine::kill(Process& process, const std::string& signal) {
  if (!process.is_alive()) return;
  world_.kill(process);
  auto exited = msg::about<msg::ProcessExited>(process.id);
  exited.set_how("was killed by " + signal);
  exited.set_signalled(true);
  // A large process takes a while to give its memory back.
  const Duration dying = world_.clock().between(10us, world_.random().one_in(4) ? 300ms : 1ms);
  world_.clock().after(dying, node_,
                       [this, exited] { outbox_->send(supervisor_of(exited.process()), exited); });
}

void Machine::terminate() {
  outbox_->send(node(node_.id), msg::Shutdown());
}

void Machine::on(const msg::StartProcess& start) {
  Process& process = world_.start(start.process());
  process.listens = process.id.name() != front_name;
  process.busy_threads = 1;
  outbox_->send(supervisor_of(process.id), msg::about<msg::ProcessStarted>(process.id));
  world_.clock().after(world_.clock().between(20ms, scenario_.longest_load), process, [this, &process] {
    load(process);
    process.busy_threads = 0;
    report_start(process);
  });
}

void Machine::on(const msg::KillProcess& order) {
  Process& process = *world_.find(order.process());
  world_.clock().after(world_.clock().moment(), node_, [this, &process] { kill(process, "SIGKILL"); });
}

void Machine::on(const msg::SampleProcess& sample) {
  const Process& process = *world_.find(sample.process());
  if (!process.is_alive()) return;
  auto result = msg::about<msg::ProcessSample>(process.id);
  result.set_busy(process.state == Process::State::starved ||
                  (process.state == Process::State::running && process.busy_threads > 0));
  outbox_->send(supervisor_of(process.id), std::move(result));
}

void Machine::on(const msg::Exit& exit) {
  exit_error_ = exit.error();
}

void Machine::load(Process& process) {
  if (process.id.name() == front_name) return load_front(process);
  process.id.name() == hicache_name ? load_hicache(process) : load_rank(process);
}

void Machine::load_front(Process& process) {
  fronts_.emplace_back(world_, process, hardware_.hasher);
  for (auto& [path, actor] : front_actors(scenario_.config, scenario_.groups, "serving")) {
    world_.spawn(process, path, std::move(actor));
  }
}

void Machine::load_hicache(Process& process) {
  disks_.emplace_back(hardware_, process);
  for (auto& [path, actor] : hicache_actors(scenario_.config, scenario_.tiers)) {
    world_.spawn(process, path, std::move(actor));
  }
}

void Machine::load_rank(Process& process) {
  const auto group = std::ranges::find(scenario_.groups, group_of(process.id), &msg::GroupShape::name);
  const model::Shard shard{.rank = rank_of(process.id), .tp = group->tp()};
  devices_.emplace_back(hardware_, process, group->pages(), shard);
  for (auto& [path, actor] : rank_actors(scenario_.config, *group, scenario_.model.layout(), shard.rank)) {
    world_.spawn(process, path, std::move(actor));
  }
}

void Machine::report_start(const Process& process) {
  msg::Started started;
  *started.mutable_member() = msg::about<msg::Member>(process.id);
  world_.outbox(Ref<Accepts<>>(process.id, process.id.name()).address)
      ->send(supervisor_of(process.id), std::move(started));
}

}  // namespace baton::sim
