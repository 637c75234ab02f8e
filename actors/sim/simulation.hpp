// A whole simulated cluster, with its clients, its faults and the checker that watches them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "actors/observe/monitor/audit.hpp"
#include "actors/sim/checker.hpp"
#include "actors/sim/client.hpp"
#include "actors/sim/epoch_checker.hpp"
#include "actors/sim/faults.hpp"
#include "actors/sim/flow_checker.hpp"
#include "actors/sim/reload_checker.hpp"
#include "actors/sim/tenant_checker.hpp"
#include "actors/sim/why_checker.hpp"

namespace baton::sim {

// Whatever runs the clock throws BrokenPromise.
class Simulation {
 public:
  Simulation(Scenario scenario, std::uint64_t seed, Timing timing);

  TenantChecker& tenant_checker() { return tenant_checker_; }
  World& world() { return world_; }
  Site& site() { return site_; }
  Machine& machine() { return site_.first_machine(); }
  Faults& faults() { return faults_; }
  const Scenario& scenario() const { return scenario_; }
  WhyChecker& why() { return why_; }
  Tally tally() const;
  bool has_had_two_coordinators() const { return epoch_checker_.overlaps() > 0; }

  // It has yet to ask.
  Client& add_client(http::Generation request, Habits habits = {});

  void run_for(Duration duration);
  // `what` completes "gave up waiting for".
  void run_until(std::string_view what, const std::function<bool()>& is_done);
  // Until every node has joined, every actor answers and the cluster serves. Returns the audit that showed
  // it.
  Audit run_until_whole();

  // Stops the faults, and demands that every request ends, nothing stays held, and the largest request that
  // can ever fit is served.
  void heal_and_demand_progress();
  // As SIGTERM does. Demands an orderly stop that leaves no process.
  void shut_down();

  // Through the console actor, as an operator would.
  Audit take_audit();

 private:
  bool have_all_joined() const;
  bool is_any_regrouping() const;
  bool do_all_serve();
  void demand_lineups_run();
  void undrain_all();
  void demand_nothing_held();
  void demand_largest_request_served();

  Scenario scenario_;
  World world_;
  Blame blame_;
  Checker checker_;
  FlowChecker flow_checker_;
  EpochChecker epoch_checker_;
  TenantChecker tenant_checker_;
  ReloadChecker reload_checker_;
  Site site_;
  WhyChecker why_;
  Faults faults_;
  std::vector<std::shared_ptr<Client>> clients_;
  Desk operator_;
  std::optional<msg::Survey> survey_;
};

}  // namespace baton::sim
