// Everything that can be made to go wrong.
#pragma once

#include <string>

#include "actors/sim/blame.hpp"
#include "actors/sim/host_faults.hpp"

namespace baton::sim {

class Faults {
 public:
  Faults(World& world, Site& site, const Scenario& scenario, Blame& blame);

  HostFaults& of_hosts() { return of_hosts_; }

  void crash(Process& process);
  void freeze(Process& process, Duration duration);
  // A busy machine gives it no core.
  void starve(Process& process, Duration duration);
  void stick_next_step(Process& rank);
  void slow_next_step(Process& rank, Duration by);
  void overflow_next_step(Process& rank);
  // The group's logprobs are off from now on.
  void spoil(const std::string& group);
  void cut_link(Process& one, Process& other);
  void stall_link(Process& from, Process& to, Duration duration);
  void trouble_transfers(const TransferTrouble& trouble);
  void hang_disk(Duration duration);
  void fill_disk(Duration duration);

  // Both say what they did.
  std::string strike_at_random();
  std::string overflow_or_flush();

  // Takes back the faults that lie in wait for a step. Returns when the last of those that pass will have.
  Time heal();

 private:
  std::string strike_process(Process& victim);
  std::string strike_device(Process& victim);
  std::string strike_link(Process& victim);
  std::string strike_behind_late_news(Process& victim);
  std::string strike_cache();
  std::string strike_transfers();
  void note_victim(const Process& process);
  void note_delay(Duration duration);

  World& world_;
  Random& random_;
  Site& site_;
  const Scenario& scenario_;
  const config::Recovery& recovery_;
  Blame& blame_;
  HostFaults of_hosts_;
  Duration delays_{};  // Added up.
  Time calm_at_{};
};

}  // namespace baton::sim
