// What a seed decides before its run begins: the cluster, the load, and how much goes wrong.
#pragma once

#include <string>
#include <vector>

#include "actors/front/gateway/http/tenant.hpp"
#include "actors/rank/step_cost.hpp"
#include "actors/sim/process.hpp"
#include "actors/sim/toy_model.hpp"
#include "config/config.hpp"
#include "messages/cache.pb.h"
#include "messages/supervision.pb.h"

namespace baton::sim {

// What every seed of a run is to have.
struct Focus {
  bool two_coordinators = false;  // The cluster has an election, and a coordinator is deposed while it lives.
  bool tenants = false;
};

struct Scenario {
  config::Config config;  // Without its groups.
  std::vector<msg::GroupShape> groups;
  bool on_gpus = false;  // Ranks then warm up before they serve, and spin while a step is stuck.
  msg::TierShape tiers;
  ToyModel model;
  StepTerms step_cost{.steps = 5e-3, .prompt_tokens = 1e-3, .decode_tokens = 1e-3};
  Duration front_lag{};            // How far the front's I/O thread is behind the tokens.
  Duration longest_preparation{};  // Of a request, on the gateway's worker.
  Duration longest_load = 300ms;   // Of a process, from its start.
  Duration longest_copy = 1ms;
  Duration restart_delay = 2s;  // At most, of a worker node that has stopped.

  Duration length{};  // The time in which clients come and faults strike.
  int clients = 0;
  bool long_answers = false;  // They outgrow the pages that they start with.
  int topics = 0;  // How many texts the prompts start with. With none, no two have a page in common.
  bool has_poison = false;
  bool deposes_coordinator = false;  // Before the other faults, and while it lives.
  int faults = 0;
  int reloads = 0;
  std::vector<http::Tenant> tenants;
  bool is_flood = false;  // Tenants compete for a healthy cluster, instead of the usual clients and faults.
  bool checks_queue = true;    // After every arrival, which is slow in a large cluster.
  bool ends_in_drain = false;  // SIGTERM comes in the middle of it all.

  // Names the group as a config would.
  msg::GroupShape& add_group(msg::Role role, int tp, int pages);
  // The node "a" runs the front, and has the groups that are not placed.
  void place(msg::GroupShape& group, const std::string& node);
  // Adds the node if it is new.
  void add_front(const std::string& node);
  void add_tiers(int host_pages, int storage_pages);
};

Scenario random_scenario(Random& random, Focus focus);

std::string describe(const Scenario& scenario);

}  // namespace baton::sim
