// Floods that random scenarios seldom make.
#include <doctest/doctest.h>

#include "actors/sim/flood.hpp"

namespace baton::sim {
namespace {

using namespace std::chrono_literals;

// Two tenants, of weights 4 and 1, flood a pair of groups with answers of the given length.
Tally flood_a_pair(int slots, double token_seconds, int prompt_tokens, int answer_tokens) {
  Scenario scenario{.model = {1, 1}, .step_cost = {5e-3, token_seconds, 0, 100e-6, 0}, .checks_queue = false};
  for (const msg::Role role : {msg::ROLE_PREFILL, msg::ROLE_DECODE})
    scenario.add_group(role, 1, 2000).set_max_sequences(slots);
  scenario.config.recovery.recheck_share = 0;
  scenario.config.admission.max_queued_requests = 4 * std::max(slots, 8);
  scenario.tenants = {{.name = "batch", .weight = 4, .cache_scope = "batch"},
                      {.name = "chat", .cache_scope = "chat"}};
  Simulation simulation(std::move(scenario), 1, Timing::even);
  simulation.run_until_whole();
  CHECK_NOTHROW(demand_tokens_by_weight(simulation, prompt_tokens, answer_tokens));
  simulation.heal_and_demand_progress();
  simulation.shut_down();
  return simulation.tally();
}

TEST_CASE("what decode lends goes by weight, although only one tenant is refused") {
  CHECK(flood_a_pair(8, 1e-3, 60, 2).lent_prompts > 30);
}

TEST_CASE("a share of less than one slot evens out over time") {
  flood_a_pair(4, 50e-6, 8, 12);
}

TEST_CASE("weights hold in a queue so large that it keeps its order for a while") {
  flood_a_pair(32, 50e-6, 8, 12);
}

}  // namespace
}  // namespace baton::sim
