// What can befall a whole node, or etcd, and what an operator can do to one.
#pragma once

#include <string>

#include "actors/sim/blame.hpp"
#include "actors/sim/desk.hpp"
#include "actors/sim/site.hpp"

namespace baton::sim {

class HostFaults {
 public:
  HostFaults(World& world, Site& site, const Scenario& scenario, Blame& blame);

  // Nobody is told, as a dead host closes no connection.
  void cut_power(Machine& worker);
  void partition(Machine& worker, const Partition& partition);
  // As when TCP gives up.
  void cut_links(Machine& worker);

  // All its processes stop, and then go on.
  void freeze(Machine& machine, Duration duration);
  void stop_etcd(Duration duration);
  void cut_off_from_etcd(Machine& machine, Duration duration);
  // Has another node elected while this one's coordinator lives. Says how.
  std::string depose(Machine& machine);

  // None of these excuses a failed request.
  void terminate(Machine& worker);
  void drain(Machine& worker, Duration duration);
  void renew(const Process& leader);
  // Drains these nodes, and undrains all else.
  void set_drained(const std::vector<std::string>& nodes);

  // Says what it did.
  std::string strike_at_random(Machine& worker);

  Time calm_at() const { return calm_at_; }

 private:
  std::string partition_at_random(Machine& worker);
  std::string strike_election(Machine& machine);
  void isolate(Machine& machine, Duration duration);
  void trouble(Machine& worker, Time until);

  World& world_;
  Site& site_;
  const Scenario& scenario_;
  Blame& blame_;
  Desk operator_;
  Time calm_at_{};
};

}  // namespace baton::sim
