#include "actors/sim/run.hpp"

#include "actors/sim/flood.hpp"
#include "actors/sim/promise.hpp"
#include "actors/sim/simulation.hpp"
#include "actors/sim/trace.hpp"

namespace baton::sim {
namespace {

// One seed in this many is run again, with its cores replaced by their snapshots along the way.
constexpr int twin_every = 8;

struct RunOptions {
  bool trace = false;
  bool digest = false;
  bool restores_cores = false;
  Focus focus;
};

struct Outcome {
  Tally tally;
  std::uint64_t digest = 0;
};

// Returns when each comes.
std::vector<Duration> schedule_clients(Simulation& simulation, bool may_poison) {
  const Scenario& scenario = simulation.scenario();
  Random& random = simulation.world().random();
  std::vector<Duration> arrivals;
  for (int index = 0; index < scenario.clients; ++index) {
    http::Generation request = random_request(fmt::format("client-{}", index), scenario, random);
    Habits habits = random_habits(scenario, random);
    habits.is_traced = index % 2 == 1;
    if (may_poison && scenario.has_poison && index == 0) {
      request.prompt.front() = random.pick({ToyModel::poison_for_prefill, ToyModel::poison_for_decode});
      request.deadline.reset();
      habits = {};
    }
    Client& client = simulation.add_client(std::move(request), habits);
    arrivals.push_back(random.between(0s, scenario.long_answers ? scenario.length / 8 : scenario.length));
    simulation.world().clock().after(arrivals.back(), [&client] { client.ask(); });
  }
  return arrivals;
}

// Each strikes soon after some client came, since an idle cluster has little to get wrong.
void schedule_faults(Simulation& simulation, const std::vector<Duration>& arrivals,
                     const std::optional<Trace>& trace) {
  const Scenario& scenario = simulation.scenario();
  Random& random = simulation.world().random();
  for (int index = 0; index < scenario.faults; ++index) {
    const Duration arrival = random.pick(arrivals);
    const Duration later = random.between(0s, random.pick<Duration>({10ms, 100ms, 500ms, 5s}));
    simulation.world().clock().after(std::min(arrival + later, scenario.length), [&] {
      const std::string fault = simulation.faults().strike_at_random();
      if (trace) trace->print("FAULT: " + fault);
    });
  }
}

// These stop no process, so they come on top of the other faults. Flushes need no host tier.
void schedule_overflows_and_flushes(Simulation& simulation, const std::vector<Duration>& arrivals,
                                    const std::optional<Trace>& trace) {
  Random& random = simulation.world().random();
  for (int left = random.pick({0, 0, 1, 4}); left > 0; --left) {
    const Duration time = random.pick(arrivals) + random.between(0s, 20ms);
    simulation.world().clock().after(std::min(time, simulation.scenario().length), [&] {
      const std::string fault = simulation.faults().overflow_or_flush();
      if (trace) trace->print("FAULT: " + fault);
    });
  }
}

// Nothing else strikes before it has, so that a successor is sure to be elected.
void depose_coordinator(Simulation& simulation, Duration time, const std::optional<Trace>& trace) {
  simulation.run_for(time);
  const std::string fault = simulation.faults().of_hosts().depose(*simulation.site().coordinating());
  if (trace) trace->print("FAULT: " + fault);
  simulation.run_until("a second coordinator", [&] { return simulation.has_had_two_coordinators(); });
}

void schedule_reloads(Simulation& simulation, const std::vector<Duration>& arrivals,
                      const std::optional<Trace>& trace) {
  Random& random = simulation.world().random();
  for (int left = simulation.scenario().reloads; left > 0; --left) {
    const Duration time = random.pick(arrivals) + random.between(0s, 100ms);
    simulation.world().clock().after(std::min(time, simulation.scenario().length), [&] {
      if (simulation.site().running().empty()) return;
      Machine& machine = *random.pick(simulation.site().running());
      const std::string edit = simulation.site().lineups().edit(machine.config().node.name, random);
      machine.reload();
      if (trace) trace->print("RELOAD: " + edit);
    });
  }
}

void schedule_questions(Simulation& simulation, const std::vector<Duration>& arrivals) {
  Random& random = simulation.world().random();
  for (int left = 4; left > 0; --left) {
    const Duration time = random.pick(arrivals) + random.between(0s, random.pick<Duration>({100ms, 2s, 10s}));
    simulation.world().clock().after(time, [&] { simulation.why().ask(); });
  }
}

void play(Simulation& simulation, const std::optional<Trace>& trace) {
  const Scenario& scenario = simulation.scenario();
  simulation.run_until_whole();
  if (scenario.is_flood) {
    play_flood(simulation);
    simulation.heal_and_demand_progress();
    return simulation.shut_down();
  }
  if (scenario.deposes_coordinator) {
    const Duration arrival = simulation.world().random().pick(schedule_clients(simulation, false));
    depose_coordinator(simulation, arrival + simulation.world().random().between(0s, 50ms), trace);
  }
  const std::vector<Duration> arrivals = schedule_clients(simulation, true);
  schedule_faults(simulation, arrivals, trace);
  schedule_overflows_and_flushes(simulation, arrivals, trace);
  schedule_reloads(simulation, arrivals, trace);
  schedule_questions(simulation, arrivals);
  if (scenario.ends_in_drain) {
    simulation.run_for(simulation.world().random().between(0s, scenario.length));
  } else {
    simulation.run_for(scenario.length);
    simulation.heal_and_demand_progress();
  }
  simulation.shut_down();
}

Outcome run_once(std::uint64_t seed, RunOptions options) {
  Random random(seed);
  Scenario scenario = random_scenario(random, options.focus);
  if (options.trace) fmt::print("{}", describe(scenario));
  // Random delays of many milliseconds would drown the waits that a flood measures.
  const Timing timing = scenario.is_flood ? Timing::even : Timing::random;
  Simulation simulation(std::move(scenario), random.next(), timing);
  std::optional<Trace> trace;
  std::optional<Digest> digest;
  if (options.trace) trace.emplace(simulation.world());
  if (options.digest) digest.emplace(simulation.world());
  if (options.restores_cores) simulation.world().restore_cores_at_random();
  play(simulation, trace);
  return {simulation.tally(), digest ? digest->value() : 0};
}

}  // namespace

Tally run_seed(std::uint64_t seed, bool trace, Focus focus) {
  const bool has_twin = seed % twin_every == 0;
  const Outcome outcome = run_once(seed, {.trace = trace, .digest = has_twin, .focus = focus});
  if (has_twin) {
    if (trace) fmt::print("\nAgain, with cores restored from their snapshots:\n");
    const Outcome twin =
        run_once(seed, {.trace = trace, .digest = true, .restores_cores = true, .focus = focus});
    demand(twin.digest == outcome.digest, "a core that was restored from its snapshot behaved differently");
  }
  return outcome.tally;
}

}  // namespace baton::sim
