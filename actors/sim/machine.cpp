#include "actors/sim/machine.hpp"

#include <algorithm>
#include <set>

#include "actors/front/admission/limits.hpp"
#include "actors/node/membership/election.hpp"
#include "actors/observe/actor_registry.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

msg::Process boot_of(const config::Config& config, const config::Node& node, std::uint64_t boot) {
  msg::Process process = any_boot_of(config, node);
  process.set_boot(boot);
  return process;
}

}  // namespace

Machine::Machine(Hardware& hardware, Etcd& etcd, Lineups& lineups, const Scenario& scenario,
                 const config::Node& node, std::uint64_t boot)
    : world_(hardware.world),
      scenario_(scenario),
      hardware_(hardware),
      lineups_(lineups),
      config_(scenario.config),
      readings_{lineups.of(node.name)},
      node_(world_.start(boot_of(config_, node, boot))),
      outbox_(world_.outbox(process_edge(node_.id).address)) {
  config_.node = node;
  processes_.push_back(&node_);
  if (config_.has_election()) election_.emplace(world_, etcd, node_, config_.may_coordinate(node));
  world_.attach(process_edge(node_.id), *this);
  world_.attach(config_edge(node_.id), *this);
  spawn_first_actors(node_);
}

Front* Machine::front() {
  return fronts_.empty() || !fronts_.back().process.is_alive() ? nullptr : &fronts_.back();
}

Process* Machine::coordinator() {
  return coordinator_ != nullptr && coordinator_->is_alive() ? coordinator_ : nullptr;
}

std::vector<Process*> Machine::processes() {
  std::erase_if(processes_, [](const Process* process) { return !process->is_alive(); });
  return processes_;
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

void Machine::reload() {
  msg::Reload order;
  *order.mutable_node() = node_.id;
  outbox_->send(node(node_.id), std::move(order));
}

bool Machine::runs_its_lineup() {
  std::set<std::pair<std::string, std::uint32_t>> running;
  for (const Process* process : processes()) {
    if (is_rank(process->id)) running.emplace(shapes_.at(process).name(), shapes_.at(process).generation());
  }
  const msg::Lineup lineup = lineups_.of(config_.node.name);
  return std::ssize(running) == lineup.groups_size() &&
         std::ranges::all_of(lineup.groups(), [&](const msg::GroupShape& group) {
           return running.contains({group.name(), group.generation()});
         });
}

void Machine::on(const msg::ReadConfig&) {
  msg::Reconfigure order;
  *order.mutable_lineup() = readings_.emplace_back(lineups_.read(config_.node.name));
  *order.mutable_limits() = to_message(config_.admission);
  for (const config::Node& each : config_.nodes) order.add_nodes(each.name);
  order.mutable_outcome()->add_applied("the groups");
  outbox_->send(node(node_.id), std::move(order));
}

const msg::GroupShape& Machine::shape_for(const msg::StartProcess& start) const {
  for (const msg::Lineup& lineup : readings_) {
    for (const msg::GroupShape& group : lineup.groups()) {
      if (group.name() == group_of(start.process()) &&
          (start.generation() == 0 || group.generation() == start.generation()))
        return group;
    }
  }
  throw BrokenPromise(start.process().name() + " was started, though no config had it");
}

// A change that is under way goes on by an earlier reading's limit.
void Machine::demand_memory() {
  std::set<std::string_view> groups;
  for (const Process* process : processes()) {
    if (is_rank(process->id)) groups.insert(group_of(process->id));
  }
  double most = readings_.front().groups_size();
  for (const msg::Lineup& lineup : std::span(readings_).subspan(1))
    most = std::max(most, lineup.memory_bytes(0));
  demand(static_cast<double>(groups.size()) <= most, "a node runs {} groups, and has memory for {}",
         groups.size(), most);
}

void Machine::halt() {
  for (Process* process : processes()) world_.kill(*process);
}

void Machine::on(const msg::StartProcess& start) {
  Process& process = world_.start(start.process());
  processes_.push_back(&process);
  if (process.id.name() == coordinator_name) coordinator_ = &process;
  if (is_rank(process.id)) {
    const msg::GroupShape& shape = shapes_[&process] = shape_for(start);
    if (shape.numerics_id() == ToyModel::other_numerics)
      hardware_.groups_of_other_numerics.insert(shape.name());
    if (readings_.size() > 1) demand_memory();
  }
  process.busy_threads = 1;
  outbox_->send(supervisor_of(process.id), msg::about<msg::ProcessStarted>(process.id));
  const Duration longest = process.id.name() == coordinator_name ? 100ms : scenario_.longest_load;
  world_.clock().after(world_.clock().between(20ms, longest), process, [this, &process] {
    process.busy_threads = 0;
    if (is_rank(process.id) && !Lineups::can_start(shapes_.at(&process)))
      return report_failure(*outbox_, process.id, "it could not start");
    load(process);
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
  world_.kill(node_);
}

void Machine::load(Process& process) {
  if (process.id.name() == front_name) {
    fronts_.emplace_back(world_, process, hardware_.hasher, scenario_.front_lag,
                         config_.recovery.recheck_share);
  } else if (process.id.name() == hicache_name) {
    disks_.emplace_back(hardware_, process);
  } else if (is_rank(process.id)) {
    const msg::GroupShape& group = shapes_.at(&process);
    devices_.emplace_back(hardware_, process, group.pages(), model::Shard{rank_of(process.id), group.tp()});
  }
  spawn_first_actors(process);
}

// Of another node's group, the front knows at first only what a config says.
void Machine::spawn_first_actors(Process& process) {
  Blueprint blueprint{
      .config = config_, .tiers = scenario_.tiers, .layout = scenario_.model.layout(), .banner = "serving"};
  blueprint.card.set_name(config_.node.name);
  blueprint.groups.assign(readings_.back().groups().begin(), readings_.back().groups().end());
  if (is_rank(process.id)) blueprint.groups = {shapes_.at(&process)};
  if (process.id.name() == front_name || process.id.name() == coordinator_name) {
    for (const msg::GroupShape& group : scenario_.groups) {
      if (group.node() != config_.node.name) blueprint.groups.emplace_back(group).clear_pages();
    }
  }
  for (auto& [path, actor] : first_actors(blueprint, process.id))
    world_.spawn(process, path, std::move(actor));
}

void Machine::report_start(const Process& process) {
  msg::Started started;
  started.set_warms_up(scenario_.on_gpus && is_rank(process.id));
  *started.mutable_member() = msg::about<msg::Member>(process.id);
  if (is_rank(process.id))
    started.mutable_member()->set_kv_address(hardware_.device_of(process.id).link().address());
  world_.outbox(Ref<Accepts<>>(process.id, process.id.name()).address)
      ->send(supervisor_of(process.id), std::move(started));
}

}  // namespace baton::sim
