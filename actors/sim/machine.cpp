#include "actors/sim/machine.hpp"

#include <algorithm>

#include "actors/observe/actor_registry.hpp"

namespace baton::sim {
namespace {

msg::Process node_named(const std::string& name, std::uint64_t boot) {
  msg::Process node = any_front_node();
  node.set_node(name);
  node.set_boot(boot);
  return node;
}

}  // namespace

Machine::Machine(Hardware& hardware, const Scenario& scenario, const std::string& name, std::uint64_t boot)
    : world_(hardware.world),
      scenario_(scenario),
      hardware_(hardware),
      config_(scenario.config),
      node_(world_.start(node_named(name, boot))),
      outbox_(world_.outbox(process_edge(node_.id).address)) {
  if (!config_.nodes.empty()) config_.node.name = name.empty() ? config_.nodes.front().name : name;
  node_.listens = true;
  world_.attach(process_edge(node_.id), *this);
  spawn_first_actors(node_);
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

void Machine::halt() {
  for (Process* process : world_.living()) {
    if (process->id.boot() == node_.id.boot()) world_.kill(*process);
  }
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
  if (config_.is_worker()) world_.kill(node_);
}

void Machine::load(Process& process) {
  if (process.id.name() == front_name) {
    fronts_.emplace_back(world_, process, hardware_.hasher, scenario_.front_lag);
  } else if (process.id.name() == hicache_name) {
    disks_.emplace_back(hardware_, process);
  } else {
    const auto group = std::ranges::find(scenario_.groups, group_of(process.id), &msg::GroupShape::name);
    devices_.emplace_back(hardware_, process, group->pages(), model::Shard{rank_of(process.id), group->tp()});
  }
  spawn_first_actors(process);
}

// Of another node's group, the front knows at first only what a config says.
void Machine::spawn_first_actors(Process& process) {
  Blueprint blueprint{
      .config = config_, .tiers = scenario_.tiers, .layout = scenario_.model.layout(), .banner = "serving"};
  blueprint.card.set_name(config_.node.name);
  for (const msg::GroupShape& group : scenario_.groups) {
    if (group.node() == config_.node.name) {
      blueprint.groups.push_back(group);
    } else if (process.id.name() == front_name) {
      blueprint.groups.emplace_back(group).clear_pages();
    }
  }
  for (auto& [path, actor] : first_actors(blueprint, process.id))
    world_.spawn(process, path, std::move(actor));
}

void Machine::report_start(const Process& process) {
  msg::Started started;
  const bool is_rank = process.id.name() != front_name && process.id.name() != hicache_name;
  started.set_warms_up(scenario_.on_gpus && is_rank);
  *started.mutable_member() = msg::about<msg::Member>(process.id);
  if (is_rank) started.mutable_member()->set_kv_address(hardware_.device_of(process.id).link().address());
  world_.outbox(Ref<Accepts<>>(process.id, process.id.name()).address)
      ->send(supervisor_of(process.id), std::move(started));
}

}  // namespace baton::sim
