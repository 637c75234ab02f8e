#include "actors/sim/host_faults.hpp"

#include <fmt/core.h>

#include "actors/front/admission/limits.hpp"

namespace baton::sim {
namespace {

// As in addresses, so empty for the first node.
const std::string& name_of(Machine& worker) {
  return worker.node_process().id.node();
}

const std::string& label_of(Machine& machine) {
  return machine.config().node.name;
}

}  // namespace

HostFaults::HostFaults(World& world, Site& site, const Scenario& scenario, Blame& blame)
    : world_(world), site_(site), scenario_(scenario), blame_(blame), operator_(world, "operator") {}

void HostFaults::cut_power(Machine& worker) {
  partition(worker, {.from = name_of(worker),
                     .until = world_.clock().now() + 2 * scenario_.config.recovery.watchdog});
  worker.halt();
}

void HostFaults::partition(Machine& worker, const Partition& partition) {
  trouble(worker, partition.until);
  world_.network().partition(partition);
}

void HostFaults::cut_links(Machine& worker) {
  trouble(worker, world_.clock().now());
  for (Process* process : worker.processes()) {
    for (Process* peer : world_.network().peers_of(*process)) {
      if (peer->id.node() == process->id.node()) continue;
      blame_.break_link(process->id, peer->id);
      world_.network().cut(*process, *peer);
    }
  }
}

void HostFaults::freeze(Machine& machine, Duration duration) {
  trouble(machine, world_.clock().now() + duration);
  for (Process* process : machine.processes()) world_.pause(*process, Process::State::starved, duration);
}

void HostFaults::stop_etcd(Duration duration) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + duration + 1s);
  site_.etcd().stop_until(world_.clock().now() + duration);
}

void HostFaults::cut_off_from_etcd(Machine& machine, Duration duration) {
  trouble(machine, world_.clock().now() + duration);
  site_.etcd().cut_off(name_of(machine), world_.clock().now() + duration);
}

void HostFaults::isolate(Machine& machine, Duration duration) {
  const Time until = world_.clock().now() + duration;
  partition(machine, {.from = name_of(machine), .until = until});
  partition(machine, {.to = name_of(machine), .until = until});
}

std::string HostFaults::depose(Machine& machine) {
  Random& random = world_.random();
  const std::string_view how =
      random.pick({"freeze", "cut off", "cut off from the nodes", "cut off from etcd"});
  // A node that still reaches etcd holds on to the key until it has missed the others for long.
  const Duration least = how == "cut off from the nodes" ? 2 * scenario_.config.recovery.watchdog + 3s : 3s;
  const Duration duration = least + random.between(0s, 6s);
  if (how == "freeze") freeze(machine, duration);
  if (how == "cut off" || how == "cut off from etcd") cut_off_from_etcd(machine, duration);
  if (how == "cut off" || how == "cut off from the nodes") isolate(machine, duration);
  // Otherwise the first word from the successor would end this coordinator before the other has started.
  if (how == "cut off from etcd")
    partition(machine, {.to = name_of(machine), .until = world_.clock().now() + duration});
  return fmt::format("{} {} for {} s", how, label_of(machine), in_seconds(duration));
}

void HostFaults::terminate(Machine& worker) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + scenario_.config.server.drain_timeout + 10s);
  if (scenario_.config.may_coordinate(worker.config().node)) blame_.trouble_all_nodes();
  worker.terminate();
}

void HostFaults::drain(Machine& worker, Duration duration) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + duration + 1s);
  set_drained({label_of(worker)});
  world_.clock().after(duration, [this] { set_drained({}); });
}

void HostFaults::renew(const Process& leader) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + 1s);
  if (Machine* machine = site_.coordinating())
    operator_.give(*machine, msg::about_group<msg::GroupLeaving>(leader.id));
}

std::string HostFaults::strike_at_random(Machine& worker) {
  Random& random = world_.random();
  if (random.one_in(3)) return partition_at_random(worker);
  if (scenario_.config.has_election() && random.one_in(3)) return strike_election(worker);
  if (random.one_in(3)) {
    cut_power(worker);
    return "cut the power of " + label_of(worker);
  }
  if (random.one_in(2)) {
    terminate(worker);
    return "terminate " + label_of(worker);
  }
  for (const Process* process : world_.living()) {
    if (!process->id.name().ends_with("/rank-0") || !random.one_in(3)) continue;
    renew(*process);
    return fmt::format("renew {}", group_of(process->id));
  }
  const Duration duration = random.between(0s, 5s);
  drain(worker, duration);
  return fmt::format("drain {} for {} s", label_of(worker), in_seconds(duration));
}

std::string HostFaults::strike_election(Machine& machine) {
  Random& random = world_.random();
  if (site_.coordinating() != nullptr && random.one_in(3)) return depose(*site_.coordinating());
  const Duration duration = random.between(0s, 8s);
  const std::string_view what = random.pick({"stop etcd", "freeze", "cut off from etcd"});
  if (what == "stop etcd") stop_etcd(duration);
  if (what == "freeze") freeze(machine, duration);
  if (what == "cut off from etcd") cut_off_from_etcd(machine, duration);
  return fmt::format("{} ({}) for {} s", what, label_of(machine), in_seconds(duration));
}

std::string HostFaults::partition_at_random(Machine& worker) {
  Random& random = world_.random();
  const Duration watchdog = scenario_.config.recovery.watchdog;
  const Duration duration = random.between(0s, random.pick({watchdog / 2, watchdog * 3}));
  const Time until = world_.clock().now() + duration;
  const std::string& name = name_of(worker);
  std::optional<std::string> other;
  if (random.one_in(3)) other = name_of(*random.pick(site_.running()));
  const std::string_view ways = random.pick({"to", "from", "to and from"});
  if (ways != "to") partition(worker, {.from = name, .to = other, .until = until});
  if (ways != "from") partition(worker, {.from = other, .to = name, .until = until});
  const bool cuts = random.one_in(3);
  if (cuts) cut_links(worker);
  return fmt::format("hold up what goes {} {} ({:?}) for {} s{}", ways, label_of(worker),
                     other.value_or("any"), in_seconds(duration), cuts ? ", and cut its links" : "");
}

void HostFaults::set_drained(const std::vector<std::string>& nodes) {
  msg::Settings settings;
  *settings.mutable_limits() = to_message(scenario_.config.admission);
  settings.mutable_drained_nodes()->Assign(nodes.begin(), nodes.end());
  if (Machine* machine = site_.coordinating()) operator_.give(*machine, std::move(settings));
}

// Either side may take a watchdog's time to act on it.
void HostFaults::trouble(Machine& worker, Time until) {
  blame_.trouble_node(name_of(worker));
  if (scenario_.config.has_election() || name_of(worker).empty()) blame_.trouble_all_nodes();
  blame_.trouble_handoffs();
  calm_at_ = std::max(calm_at_, until + 2 * scenario_.config.recovery.watchdog);
}

}  // namespace baton::sim
