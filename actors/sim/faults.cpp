#include "actors/sim/faults.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::sim {

Faults::Faults(World& world, Site& site, const Scenario& scenario, Blame& blame)
    : world_(world),
      random_(world.random()),
      site_(site),
      scenario_(scenario),
      recovery_(scenario.config.recovery),
      blame_(blame),
      of_hosts_(world, site, scenario, blame) {
  site.hardware().on_poison = [this](Process& rank) {
    blame_.poison(rank.id);
    site_.machine_of(rank).kill(rank, "SIGSEGV");
  };
}

void Faults::crash(Process& process) {
  note_victim(process);
  blame_.break_group(process.id);
  site_.machine_of(process).kill(process, "SIGKILL");
}

void Faults::freeze(Process& process, Duration duration) {
  note_victim(process);
  blame_.silence(process.id, duration);
  note_delay(duration);
  world_.pause(process, Process::State::frozen, duration);
}

void Faults::starve(Process& process, Duration duration) {
  note_delay(duration);
  world_.pause(process, Process::State::starved, duration);
}

void Faults::stick_next_step(Process& rank) {
  blame_.break_group(rank.id);
  note_delay(Blame::forever);
  site_.hardware().device_of(rank.id).model().set_stuck(true);
}

void Faults::slow_next_step(Process& rank, Duration by) {
  site_.hardware().device_of(rank.id).model().slow_down(by);
}

void Faults::spoil(const std::string& group) {
  blame_.spoil(group);
  site_.hardware().miscomputing_groups.insert(group);
}

void Faults::overflow_next_step(Process& rank) {
  blame_.spoil(group_of(rank.id));
  site_.hardware().device_of(rank.id).model().set_overflowing(true);
}

void Faults::cut_link(Process& one, Process& other) {
  note_victim(one);
  note_victim(other);
  blame_.break_link(one.id, other.id);
  world_.network().cut(one, other);
}

// A stalled order can leave a step waiting for one of its ranks, which looks like a stuck step.
void Faults::stall_link(Process& from, Process& to, Duration duration) {
  note_victim(from);
  note_victim(to);
  blame_.silence(from.id, duration);
  if (group_of(from.id) != group_of(to.id)) blame_.silence(to.id, duration);
  note_delay(duration);
  world_.network().stall(from, to, duration);
}

void Faults::trouble_transfers(const TransferTrouble& trouble) {
  blame_.trouble_handoffs();
  calm_at_ = std::max(calm_at_, trouble.until + trouble.delay);
  site_.hardware().trouble = trouble;
}

void Faults::hang_disk(Duration duration) {
  site_.hardware().disk_hangs_until = world_.clock().now() + duration;
  calm_at_ = std::max(calm_at_, world_.clock().now() + duration);
}

void Faults::fill_disk(Duration duration) {
  site_.hardware().disk_full_until = world_.clock().now() + duration;
}

std::string Faults::strike_at_random() {
  if (!scenario_.config.nodes.empty() && !site_.running().empty() && random_.one_in(2))
    return of_hosts_.strike_at_random(*random_.pick(site_.running()));
  if (scenario_.tiers.host_pages() > 0 && random_.one_in(5)) return strike_cache();
  std::vector<Process*> children = world_.living();
  std::erase_if(children, [](const Process* process) { return process->id.name() == node_name; });
  if (children.empty() || random_.one_in(6)) return strike_transfers();
  Process& victim = *random_.pick(children);
  const bool decodes = victim.id.name().starts_with("decode");
  if (random_.one_in(decodes ? 2 : 8) && site_.coordinating() != nullptr)
    return strike_behind_late_news(victim);
  if (random_.one_in(5) && site_.hardware().devices.contains(&victim)) return strike_device(victim);
  if (random_.one_in(3) && !world_.network().peers_of(victim).empty()) return strike_link(victim);
  return strike_process(victim);
}

std::string Faults::overflow_or_flush() {
  const std::vector<Front*> fronts = site_.fronts();
  Front* front = fronts.empty() ? nullptr : random_.pick(fronts);
  if (front != nullptr && front->process.state == Process::State::running && random_.one_in(2)) {
    const bool of_storage = random_.one_in(4);
    front->edge.flush_cache(of_storage ? http::Flushed::storage : http::Flushed::memory,
                            [](const std::string&) {});
    return of_storage ? "clear storage" : "flush the cache";
  }
  std::vector<Process*> ranks = world_.living();
  std::erase_if(ranks,
                [this](const Process* process) { return !site_.hardware().devices.contains(process); });
  if (ranks.empty()) return "none, as no rank is up";
  Process& rank = *random_.pick(ranks);
  if (recovery_.recheck_share > 0 && blame_.spoiled_groups().empty() && random_.one_in(2)) {
    spoil(std::string(group_of(rank.id)));
    return fmt::format("make {} compute wrongly", group_of(rank.id));
  }
  overflow_next_step(rank);
  return "overflow the next step of " + rank.id.name();
}

Time Faults::heal() {
  site_.hardware().miscomputing_groups.clear();
  for (const auto& [rank, device] : site_.hardware().devices) {
    device->model().set_stuck(false);
    device->model().set_overflowing(false);
    device->model().slow_down(0s);
  }
  return std::max(calm_at_, of_hosts_.calm_at());
}

std::string Faults::strike_process(Process& victim) {
  const std::string& name = victim.id.name();
  if (random_.one_in(2)) {
    crash(victim);
    return "crash " + name;
  }
  const Duration watchdog = recovery_.watchdog;
  if (random_.one_in(3)) {
    const Duration duration = random_.between(0s, 3 * watchdog);
    starve(victim, duration);
    return fmt::format("starve {} for {} s", name, in_seconds(duration));
  }
  const Duration duration =
      random_.one_in(3) ? Blame::forever : random_.between(0s, random_.pick({watchdog / 2, watchdog * 2}));
  freeze(victim, duration);
  return fmt::format("freeze {} for {} s", name, in_seconds(duration));
}

std::string Faults::strike_device(Process& victim) {
  if (random_.one_in(2)) {
    stick_next_step(victim);
    return "stick the next step of " + victim.id.name();
  }
  const Duration by = random_.between(0s, 3 * recovery_.watchdog);
  slow_next_step(victim, by);
  return fmt::format("slow the next step of {} by {} s", victim.id.name(), in_seconds(by));
}

std::string Faults::strike_link(Process& victim) {
  Process* from = &victim;
  Process* to = random_.pick(world_.network().peers_of(victim));
  if (random_.one_in(2)) std::swap(from, to);
  const std::string link = fmt::format("the link from {} to {}", from->id.name(), to->id.name());
  if (random_.one_in(2)) {
    cut_link(*from, *to);
    return "cut " + link;
  }
  const Duration duration = random_.between(0s, random_.pick<Duration>({100ms, 3s}));
  stall_link(*from, *to, duration);
  return fmt::format("stall {} for {} s", link, in_seconds(duration));
}

// New attempts then begin before the front has heard the last of the old ones.
std::string Faults::strike_behind_late_news(Process& victim) {
  const std::vector<Front*> fronts = site_.fronts();
  Process& front = fronts.empty() || random_.one_in(2) ? *site_.coordinating()->coordinator()
                                                       : random_.pick(fronts)->process;
  const Duration delay = random_.between(0s, 3s);
  for (Process* peer : world_.network().peers_of(front)) {
    if (peer->id.name().starts_with("prefill")) stall_link(*peer, front, delay);
  }
  world_.clock().after(delay / 4, [this, &victim] { crash(victim); });
  note_delay(delay / 4);
  return fmt::format("stall prefill's news for {} s, and crash {} meanwhile", in_seconds(delay),
                     victim.id.name());
}

std::string Faults::strike_cache() {
  const Duration duration = random_.between(0s, 20s);
  if (random_.one_in(3)) {
    hang_disk(duration);
    return fmt::format("hang the disk for {} s", in_seconds(duration));
  }
  if (random_.one_in(4)) {
    fill_disk(duration);
    return fmt::format("fill the disk for {} s", in_seconds(duration));
  }
  std::erase_if(site_.hardware().stored, [this](const auto&) { return random_.one_in(4); });
  return "damage some stored pages";
}

std::string Faults::strike_transfers() {
  TransferTrouble trouble{.until = world_.clock().now() + random_.between(1ms, 500ms),
                          .delay = random_.pick<Duration>({20ms, 500ms, 2 * recovery_.handoff_timeout}),
                          .fails = random_.one_in(2)};
  trouble.lands = !trouble.fails || random_.one_in(2);
  trouble_transfers(trouble);
  const std::string fate = trouble.lands ? fmt::format("land up to {} s late", in_seconds(trouble.delay))  //
                                         : "never land";
  return fmt::format("transfers {}{}", trouble.fails ? "fail and " : "", fate);
}

// A node whose coordinator keeps failing lets another be elected.
void Faults::note_victim(const Process& process) {
  if (scenario_.config.has_election() && process.id.name() == coordinator_name) blame_.trouble_all_nodes();
}

void Faults::note_delay(Duration duration) {
  delays_ += duration;
  if (delays_ > recovery_.handoff_timeout / 2) blame_.trouble_handoffs();
  if (duration < Blame::forever) calm_at_ = std::max(calm_at_, world_.clock().now() + duration);
}

}  // namespace baton::sim
