#include "actors/sim/scenario.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/protocol/capabilities.hpp"

namespace baton::sim {
namespace {

using Roles = std::vector<msg::Role>;
using std::chrono::milliseconds;

const char* name_of(msg::Role role) {
  if (role == msg::ROLE_MIXED) return "mixed";
  return role == msg::ROLE_PREFILL ? "prefill" : "decode";
}

Roles random_roles(Random& random) {
  constexpr msg::Role prefill = msg::ROLE_PREFILL;
  constexpr msg::Role decode = msg::ROLE_DECODE;
  constexpr msg::Role mixed = msg::ROLE_MIXED;
  if (random.one_in(2)) return {prefill, decode};
  return random.pick<Roles>({{mixed},
                             {mixed, mixed},
                             {prefill, decode, decode},
                             {prefill, prefill, decode},
                             {prefill, prefill, decode, decode},
                             {prefill, decode, mixed}});
}

void add_groups(Scenario& scenario, Random& random) {
  const bool share_a_core = random.one_in(4);
  const bool wide = !scenario.long_answers && random.one_in(4);
  for (const msg::Role role : random_roles(random)) {
    const int tp = wide ? random.pick({1, 2, 4, 4, 8}) : random.pick({1, 1, 2});
    // Two long answers can start in such a pool, and cannot both finish.
    const bool holds_long_answers = scenario.long_answers && role != msg::ROLE_PREFILL;
    const int pages = holds_long_answers ? random.between(140, 160) : random.pick({8, 24, 24, 100});
    msg::GroupShape& group = scenario.add_group(role, tp, pages);
    group.set_max_sequences(random.pick({2, 4, 16}));
    group.set_chunk_tokens(random.pick({3, 16, 64}));
    if (share_a_core) group.mutable_processors()->set_cores("\x01");
  }
}

void add_cache(Scenario& scenario, Random& random) {
  scenario.topics = random.pick({0, 1, 3, 3});
  if (random.one_in(3)) return;
  scenario.add_tiers(random.pick({3, 12, 40, 400}), random.pick({0, 32, 1000}));
  scenario.longest_copy = random.pick<Duration>({100us, 5ms, 100ms});
  scenario.config.hicache.write_policy = random.one_in(3) ? "back" : "through";
  scenario.config.hicache.patience = random.pick<milliseconds>({2ms, 250ms, 250ms});
}

// It draws from a copy, so a seed that stays on one host does not depend on this.
void spread_over_hosts(Scenario& scenario, Random random) {
  if (!random.one_in(3) && !scenario.deposes_coordinator) return;
  for (msg::GroupShape& group : scenario.groups)
    scenario.place(group, random.pick({"a", "b", "b", "c", "c", "d"}));
  scenario.restart_delay = random.pick<Duration>({50ms, 2s, 8s});
  if (!random.one_in(3) || scenario.deposes_coordinator) {
    scenario.add_front("b");
    if (random.one_in(2)) scenario.add_front(random.pick({"c", "e"}));
    if (!random.one_in(4) || scenario.deposes_coordinator) scenario.config.cluster.etcd = {"simulated"};
  }
  const bool numerics_differ = random.one_in(2);
  const bool handoffs_differ = random.one_in(4);
  for (msg::GroupShape& group : scenario.groups) {
    if (numerics_differ && group.node() == "b") group.set_numerics_id(ToyModel::other_numerics);
    if (handoffs_differ && group.node() == "c") *group.mutable_capabilities() = own_capabilities("ucx");
  }
}

void slow_the_front(Scenario& scenario, Random& random) {
  scenario.longest_preparation = random.pick<Duration>({0s, 0s, 5ms, 300ms, 3s});
  if (!random.one_in(4)) return;
  scenario.config.cluster.credit_window = random.pick({1, 8, 64});
  scenario.front_lag = random.pick<Duration>({0s, 2ms, 30ms});
}

void set_limits(config::Config& config, Random& random) {
  config.admission.enabled = !random.one_in(8);
  config.admission.max_queued_requests = random.pick({0, 3, 256, 256});
  config.admission.max_queued_tokens = random.pick({100, 100000, 100000});
  config.admission.max_wait = random.pick<milliseconds>({300ms, 2s, 10s});
  config.admission.max_resume_wait = random.pick<milliseconds>({3s, 5min, 5min});
  config.admission.max_token_gap = random.pick<milliseconds>({0ms, 20ms, 100ms, 100ms});
  config.recovery.max_attempts = random.pick({1, 2, 4, 4, 4});
  config.recovery.max_pause = random.pick<milliseconds>({2s, 60s, 60s});
  config.recovery.watchdog = random.pick<milliseconds>({2s, 5s});
  config.recovery.handoff_timeout = random.pick<milliseconds>({2s, 10s});
  config.recovery.max_restarts = random.pick({1, 10, 10});
  config.recovery.max_backoff = random.pick<milliseconds>({2s, 30s});
  config.recovery.recheck_share = random.pick({0.0, 0.0, 0.2, 1.0});
  config.server.drain_timeout = random.pick<milliseconds>({100ms, 30s});
}

void add_speculation(Scenario& scenario, Random& random) {
  if (random.one_in(3)) return;
  scenario.model.draft_accuracy = random.pick({0.3, 0.7, 0.9, 1.0});
  scenario.model.reads_next_token = random.one_in(2);
  for (msg::GroupShape& group : scenario.groups) {
    if (group.role() == msg::ROLE_PREFILL) continue;
    group.set_max_draft_tokens(random.pick({1, 3, 8}));
    group.set_max_verified_tokens(random.pick({4, 64, 64}));
  }
}

void add_tenants(Scenario& scenario, Random& random) {
  for (const std::string name : {"ads", "batch", "chat"}) {
    scenario.tenants.push_back({.name = name,
                                .weight = random.pick({0.5, 1.0, 1.0, 3.0}),
                                .tokens_per_minute = random.pick({0, 0, 0, 100, 600}),
                                .max_running_requests = random.pick({0, 0, 0, 1, 3}),
                                .max_priority = random.pick({0, 0, 1}),
                                .cache_scope = random.one_in(3) ? "*" : name,
                                .share = 1.0 / 3});
  }
}

// A cluster in which prefill, decode's slots or decode's pages may each be what runs out.
Scenario flood_scenario(Random& random) {
  Scenario scenario{
      .model = {1, 1}, .step_cost = {5e-3, random.pick({50e-6, 1e-3}), 0, 100e-6, 0}, .checks_queue = false};
  scenario.is_flood = true;
  const int slots = random.pick({4, 6, 8});
  const int pages = random.pick({120, 2000});
  for (const msg::Role role : random_roles(random))
    scenario.add_group(role, 1, pages).set_max_sequences(slots);
  if (random.one_in(2)) scenario.add_front("b");
  scenario.config.recovery.recheck_share = 0;
  scenario.config.admission.max_wait = random.pick<milliseconds>({2s, 10s});
  scenario.config.admission.max_queued_requests = random.pick({8, 32});
  scenario.config.admission.max_token_gap = random.pick<milliseconds>({0ms, 100ms});
  scenario.tenants = {{.name = "batch",
                       .weight = random.pick({1.0, 2.0, 3.0, 4.0}),
                       .max_priority = random.pick({0, 9}),
                       .cache_scope = "batch"},
                      {.name = "chat", .cache_scope = "chat"}};
  return scenario;
}

}  // namespace

msg::GroupShape& Scenario::add_group(msg::Role role, int tp, int pages) {
  msg::GroupShape group;
  group.set_name(
      fmt::format("{}-{}", name_of(role), std::ranges::count(groups, role, &msg::GroupShape::role)));
  if (!config.nodes.empty()) group.set_node(config.nodes.front().name);
  group.set_role(role);
  group.set_tp(tp);
  group.set_pages(pages + model.state_pages);
  group.set_state_pages(model.state_pages);
  group.set_page_tokens(ToyModel::page_tokens);
  group.set_max_sequences(16);
  group.set_chunk_tokens(16);
  group.add_memory_bytes(1);
  group.set_numerics_id(ToyModel::usual_numerics);
  *group.mutable_capabilities() = own_capabilities("tls");
  return groups.emplace_back(std::move(group));
}

void Scenario::place(msg::GroupShape& group, const std::string& node) {
  if (config.nodes.empty()) {
    config.nodes.push_back({.name = "a"});
    for (msg::GroupShape& each : groups) each.set_node("a");
  }
  if (std::ranges::count(config.nodes, node, &config::Node::name) == 0)
    config.nodes.push_back({.name = node});
  group.set_node(node);
}

void Scenario::add_front(const std::string& node) {
  msg::GroupShape none;
  place(none, node);
  std::ranges::find(config.nodes, node, &config::Node::name)->front = true;
}

void Scenario::add_tiers(int host_pages, int storage_pages) {
  tiers.set_page_bytes(1);
  tiers.set_page_tokens(ToyModel::page_tokens);
  tiers.set_state_pages(model.state_pages);
  tiers.set_host_pages(host_pages);
  tiers.set_storage_pages(storage_pages);
  config.hicache.host_size = host_pages;
  if (storage_pages > 0) config.hicache.storage_dir = "simulated";
}

Scenario random_scenario(Random& random, Focus focus) {
  Random apart(mix(Random(random).next()));
  if (!focus.two_coordinators && apart.one_in(focus.tenants ? 16 : 64)) return flood_scenario(random);
  Scenario scenario;
  scenario.deposes_coordinator = focus.two_coordinators;
  if (apart.one_in(2) || focus.tenants) add_tenants(scenario, apart);
  scenario.reloads = apart.pick({0, 0, 0, 1, 3});
  scenario.model = random.pick<ToyModel>({{9, 3}, {4, 1}, {2, 2}, {8, 8}});
  scenario.model.state_pages = random.pick({0, 0, 0, 1, 2});
  const double token = random.pick({100e-6, 1e-3, 10e-3});
  scenario.step_cost = {5e-3, token, random.pick({0.0, token / 100}), token, 0};
  scenario.longest_load = random.pick<Duration>({50ms, 50ms, 500ms, 500ms, 8s});
  scenario.length = random.pick<Duration>({300ms, 2s, 6s});
  scenario.long_answers = random.one_in(8);
  scenario.clients = scenario.long_answers ? random.between(3, 4) : random.between(3, 24);
  scenario.has_poison = random.one_in(10);
  scenario.faults = random.pick({0, 1, 2, 3, 5, 10});
  scenario.ends_in_drain = random.one_in(20);
  add_groups(scenario, random);
  add_cache(scenario, random);
  set_limits(scenario.config, random);
  slow_the_front(scenario, random);
  add_speculation(scenario, apart);
  spread_over_hosts(scenario, random);
  scenario.on_gpus = Random(random).one_in(4);
  return scenario;
}

std::string describe(const Scenario& scenario) {
  std::string text;
  for (const msg::GroupShape& group : scenario.groups) text += group.ShortDebugString() + "\n";
  text += fmt::format("draft_accuracy={} reads_next_token={}\n", scenario.model.draft_accuracy,
                      scenario.model.reads_next_token);
  if (scenario.on_gpus) text += "on GPUs\n";
  for (const config::Node& node : scenario.config.nodes) {
    if (scenario.config.runs_gateway(node)) text += fmt::format("node {} has a gateway\n", node.name);
  }
  for (const http::Tenant& tenant : scenario.tenants) {
    text += fmt::format(
        "tenant {}: weight={} tokens_per_minute={} max_running_requests={} max_priority={} scope={}\n",
        tenant.name, tenant.weight, tenant.tokens_per_minute, tenant.max_running_requests,
        tenant.max_priority, tenant.cache_scope);
  }
  if (scenario.config.has_election()) text += "with etcd\n";
  text += fmt::format("cache: {} write_policy={} topics={}\n", scenario.tiers.ShortDebugString(),
                      scenario.config.hicache.write_policy, scenario.topics);
  const config::Admission& admission = scenario.config.admission;
  const config::Recovery& recovery = scenario.config.recovery;
  text += fmt::format("admission {}: max_queued_requests={} max_wait={}ms max_resume_wait={}ms\n",
                      admission.enabled ? "on" : "off", admission.max_queued_requests,
                      admission.max_wait.count(), admission.max_resume_wait.count());
  text += fmt::format("max_token_gap={}ms credit_window={} front_lag={}s longest_preparation={}s\n",
                      admission.max_token_gap.count(), scenario.config.cluster.credit_window,
                      in_seconds(scenario.front_lag), in_seconds(scenario.longest_preparation));
  text += fmt::format("recovery: max_attempts={} max_pause={}ms watchdog={}ms handoff_timeout={}ms\n",
                      recovery.max_attempts, recovery.max_pause.count(), recovery.watchdog.count(),
                      recovery.handoff_timeout.count());
  return text + fmt::format("{} clients and {} faults in {} s\n", scenario.clients, scenario.faults,
                            in_seconds(scenario.length));
}

}  // namespace baton::sim
