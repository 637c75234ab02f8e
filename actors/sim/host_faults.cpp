#include "actors/sim/host_faults.hpp"

#include <fmt/core.h>

#include "actors/front/admission/limits.hpp"

namespace baton::sim {
namespace {

const std::string& name_of(Machine& worker) {
  return worker.node_process().id.node();
}

}  // namespace

HostFaults::HostFaults(World& world, Site& site, const Scenario& scenario, Blame& blame)
    : world_(world),
      site_(site),
      scenario_(scenario),
      blame_(blame),
      operator_(world.outbox(Ref<Accepts<>>(any_front_node(), "operator").address)) {}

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
  for (Process* process : world_.living()) {
    if (&site_.machine_of(*process) != &worker) continue;
    blame_.break_group(process->id);
    for (Process* peer : world_.network().peers_of(*process)) {
      if (peer->id.node() != process->id.node()) world_.network().cut(*process, *peer);
    }
  }
}

void HostFaults::terminate(Machine& worker) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + scenario_.config.server.drain_timeout + 10s);
  worker.terminate();
}

void HostFaults::drain(Machine& worker, Duration duration) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + duration + 1s);
  set_drained({name_of(worker)});
  world_.clock().after(duration, [this] { set_drained({}); });
}

void HostFaults::renew(const Process& leader) {
  calm_at_ = std::max(calm_at_, world_.clock().now() + 1s);
  operator_->send(node(operator_->process()), msg::about_group<msg::GroupLeaving>(leader.id));
}

std::string HostFaults::strike_at_random(Machine& worker) {
  Random& random = world_.random();
  if (random.one_in(3)) return partition_at_random(worker);
  if (random.one_in(3)) {
    cut_power(worker);
    return "cut the power of " + name_of(worker);
  }
  if (random.one_in(2)) {
    terminate(worker);
    return "terminate " + name_of(worker);
  }
  for (const Process* process : world_.living()) {
    if (!process->id.name().ends_with("/rank-0") || !random.one_in(3)) continue;
    renew(*process);
    return fmt::format("renew {}", group_of(process->id));
  }
  const Duration duration = random.between(0s, 5s);
  drain(worker, duration);
  return fmt::format("drain {} for {} s", name_of(worker), in_seconds(duration));
}

std::string HostFaults::partition_at_random(Machine& worker) {
  Random& random = world_.random();
  const Duration watchdog = scenario_.config.recovery.watchdog;
  const Duration duration = random.between(0s, random.pick({watchdog / 2, watchdog * 3}));
  const Time until = world_.clock().now() + duration;
  const std::string& name = name_of(worker);
  std::optional<std::string> other;
  if (random.one_in(3)) other = random.one_in(2) ? "" : name_of(*random.pick(site_.workers()));
  const std::string_view ways = random.pick({"to", "from", "to and from"});
  if (ways != "to") partition(worker, {.from = name, .to = other, .until = until});
  if (ways != "from") partition(worker, {.from = other, .to = name, .until = until});
  const bool cuts = random.one_in(3);
  if (cuts) cut_links(worker);
  return fmt::format("hold up what goes {} {} ({:?}) for {} s{}", ways, name, other.value_or("any"),
                     in_seconds(duration), cuts ? ", and cut its links" : "");
}

void HostFaults::set_drained(const std::vector<std::string>& nodes) {
  msg::Settings settings;
  *settings.mutable_limits() = to_message(scenario_.config.admission);
  settings.mutable_drained_nodes()->Assign(nodes.begin(), nodes.end());
  operator_->send(node(operator_->process()), std::move(settings));
}

// Either side may take a watchdog's time to act on it.
void HostFaults::trouble(Machine& worker, Time until) {
  blame_.trouble_node(name_of(worker));
  blame_.trouble_handoffs();
  calm_at_ = std::max(calm_at_, until + 2 * scenario_.config.recovery.watchdog);
}

}  // namespace baton::sim
