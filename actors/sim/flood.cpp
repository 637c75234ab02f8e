#include "actors/sim/flood.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

constexpr int short_prompt = 8;

// Clients that each send their next request as soon as the last has ended, or soon after it was refused.
class Flood {
 public:
  Flood(Simulation& simulation, const http::Tenant& tenant, int clients, int prompt_tokens, int answer_tokens)
      : simulation_(simulation),
        tenant_(tenant),
        prompt_tokens_(prompt_tokens),
        answer_tokens_(answer_tokens),
        open_(clients) {}

  void top_up() {
    for (Client*& client : open_) {
      if (client != nullptr && !client->is_done()) continue;
      if (client != nullptr) finished_tokens_ += std::ssize(client->tokens());
      Random& random = simulation_.world().random();
      http::Generation request = plain_request(tenant_.name, prompt_tokens_, answer_tokens(random), random);
      request.tenant = tenant_;
      request.priority = 1000;
      client = &simulation_.add_client(std::move(request));
      client->ask();
    }
  }

  double slot_seconds() const { return simulation_.tenant_checker().slot_seconds_of(tenant_.name); }

  double tokens() const {
    std::int64_t tokens = finished_tokens_;
    for (const Client* client : open_) tokens += client == nullptr ? 0 : std::ssize(client->tokens());
    return static_cast<double>(tokens);
  }

  void stop() {
    for (Client* client : open_) client->hang_up();
  }

 private:
  // Answers of one length would run in lockstep, with each tenant's always on the same groups. Long prompts
  // keep one length, since lending would pick the shortest answers, and so skew what is counted.
  int answer_tokens(Random& random) const {
    return answer_tokens_ + (prompt_tokens_ <= short_prompt ? random.pick({0, 1, 2}) : 0);
  }

  Simulation& simulation_;
  const http::Tenant& tenant_;
  int prompt_tokens_;
  int answer_tokens_;
  std::vector<Client*> open_;
  std::int64_t finished_tokens_ = 0;
};

int decode_slots_of(const Scenario& scenario) {
  int slots = 0;
  for (const msg::GroupShape& group : scenario.groups)
    slots += group.role() == msg::ROLE_PREFILL ? 0 : group.max_sequences();
  return slots;
}

Duration longest_step_of(const Scenario& scenario) {
  const msg::GroupShape& group = scenario.groups.front();
  const StepTerms& cost = scenario.step_cost;
  return from_seconds(cost.steps + cost.prompt_tokens * group.chunk_tokens() +
                      cost.decode_tokens * group.max_sequences());
}

Duration ask_lightly(Simulation& simulation, int prompt_tokens) {
  http::Generation request = plain_request("light", prompt_tokens, 3, simulation.world().random());
  request.tenant = simulation.scenario().tenants.back();
  Client& client = simulation.add_client(std::move(request));
  client.ask();
  simulation.run_until("the light tenant's answer", [&] { return client.is_done(); });
  demand(client.tokens().size() == 3, "a tenant within its share was not served: {}",
         client.ending().value().reason);
  return client.first_token_took();
}

void demand_light_tenant_served(Simulation& simulation) {
  const Scenario& scenario = simulation.scenario();
  Random& random = simulation.world().random();
  const int prompt_tokens = random.pick({4, 16, 40});
  Duration idle{};
  for (int turn = 0; turn < 4; ++turn) idle = std::max(idle, ask_lightly(simulation, prompt_tokens));
  Flood flood(simulation, scenario.tenants.front(), 3 * decode_slots_of(scenario), random.pick({4, 40, 100}),
              random.pick({2, 200}));
  const Duration allowed = 2 * idle + 3 * longest_step_of(scenario);
  for (int turn = 0; turn < 4; ++turn) {
    for (int part = 0; part < 2; ++part) {
      flood.top_up();
      simulation.run_for(2 * idle + random.between(50ms, 100ms));
    }
    const Duration took = ask_lightly(simulation, prompt_tokens);
    demand(took <= allowed, "a tenant within its share waited {} s for its first token, and {} s when idle",
           in_seconds(took), in_seconds(idle));
  }
  flood.stop();
}

}  // namespace

void demand_tokens_by_weight(Simulation& simulation, int prompt_tokens, int answer_tokens) {
  const Scenario& scenario = simulation.scenario();
  const int clients = 2 * decode_slots_of(scenario) + 8;
  Flood heavy(simulation, scenario.tenants.front(), clients, prompt_tokens, answer_tokens);
  Flood light(simulation, scenario.tenants.back(), clients, prompt_tokens, answer_tokens);
  const auto run_for_answers = [&](int answers, Time latest = Time::max()) {
    const double goal = heavy.tokens() + light.tokens() + answers * answer_tokens;
    while (heavy.tokens() + light.tokens() < goal && simulation.world().clock().now() < latest) {
      heavy.top_up();
      light.top_up();
      simulation.run_for(longest_step_of(scenario));
    }
  };
  // Weights hold once each has spent the prefill that it had saved up for a burst.
  run_for_answers(100, simulation.world().clock().now() + 2s);
  run_for_answers(clients);
  const double heavy_before = heavy.tokens();
  const double light_before = light.tokens();
  const double heavy_held = heavy.slot_seconds();
  const double light_held = light.slot_seconds();
  const std::int64_t preempted_before = simulation.tally().displacements;
  const double weight = scenario.tenants.front().weight;
  const auto is_within = [weight](double part, double ratio) { return std::abs(ratio / weight - 1) <= part; };
  double ratio = 0;
  int answers = 0;
  // The chance in the answers' lengths averages out, and a bias does not.
  for (; answers < 600 && !is_within(0.1, ratio); answers += 100) {
    run_for_answers(100);
    ratio = (heavy.tokens() - heavy_before) / (light.tokens() - light_before);
  }
  // What runs out is shared, and that may be a few slots. Not every slot yields the same tokens: groups
  // differ in speed, and a request holds its slot while it waits for prefill.
  const double held = (heavy.slot_seconds() - heavy_held) / (light.slot_seconds() - light_held);
  demand(is_within(0.1, ratio) || (is_within(0.05, held) && is_within(0.25, ratio)),
         "tenants of weights {} and 1 got tokens as {:.2f} to 1, and slots as {:.2f} to 1", weight, ratio,
         held);
  const std::int64_t preempted = simulation.tally().displacements - preempted_before;
  demand(preempted <= answers / 4, "two steady floods preempted each other {} times in {} answers", preempted,
         answers);
  heavy.stop();
  light.stop();
}

void play_flood(Simulation& simulation) {
  Random& random = simulation.world().random();
  if (!random.one_in(3)) return demand_light_tenant_served(simulation);
  const int prompt_tokens = random.pick({short_prompt, 24, 60});
  demand_tokens_by_weight(simulation, prompt_tokens, random.pick({2, 12}));
}

}  // namespace baton::sim
