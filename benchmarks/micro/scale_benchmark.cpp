// Sends many copies of a Mooncake trace through a simulated cluster whose hosts fail, and times the
// coordinator's cores. Each group is TP2 and has a host to itself, and every 16th host also runs a gateway.
// Every token is checked, as in `baton sim`.
//
//   scale_benchmark TRACE.jsonl [PAIRS...]    by default 64 prefill and 64 decode groups
//
// Two simulated pages stand for one of the trace's blocks, so prompts and their speed are scaled alike.
// Answers keep their length.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "actors/cli/bench/trace.hpp"
#include "actors/sim/simulation.hpp"

namespace baton::sim {
namespace {

using Trace = std::vector<bench::Arrival>;

constexpr int block_tokens = 2 * ToyModel::page_tokens;
constexpr int scale = bench::trace_block_tokens / block_tokens;
constexpr int prefill_tokens_per_second = 20'000;  // One group's speed.
constexpr int chunk_tokens = 4096;
constexpr Duration decode_step = 25ms;
// Copies of the trace per prefill and decode pair. The conversation trace then keeps prefill about 75% busy.
constexpr double copies_per_pair = 0.375;
constexpr Duration length = 60s;
constexpr Duration fault_interval = 4s;

class CoordinatorTimer final : public Observer {
 public:
  double seconds() const { return std::chrono::duration<double>(spent_).count(); }

 private:
  using Stopwatch = std::chrono::steady_clock;

  void on_message(const msg::Address&, const msg::Address& to, const Message&) override {
    began_ = to.process().name() == coordinator_name || to.path() == "roster"
                 ? std::optional(Stopwatch::now())
                 : std::nullopt;
  }
  void on_handled(const Actor&, const Message&) override {
    if (began_) spent_ += Stopwatch::now() - *began_;
  }
  void on_log(const msg::Address&, std::string_view) override {}

  std::optional<Stopwatch::time_point> began_;
  Stopwatch::duration spent_{};
};

Scenario cluster_of(int pairs) {
  const double chunk_seconds = 1.0 * chunk_tokens / prefill_tokens_per_second;
  Scenario scenario{
      .model = {2, 1},
      .step_cost = {.steps = in_seconds(decode_step),
                    .prompt_tokens = (chunk_seconds - in_seconds(decode_step)) * scale / chunk_tokens}};
  for (int index = 0; index < 2 * pairs; ++index) {
    const bool prefills = index < pairs;
    msg::GroupShape& group =
        scenario.add_group(prefills ? msg::ROLE_PREFILL : msg::ROLE_DECODE, 2, prefills ? 2048 : 6144);
    group.set_chunk_tokens(chunk_tokens / scale);
    group.set_max_sequences(256);
    scenario.place(group, fmt::format("host-{}", index));
    if (index % 16 == 0) scenario.add_front(group.node());
  }
  scenario.config.admission.max_queued_requests = 16 * pairs;
  scenario.checks_queue = false;
  return scenario;
}

// Each copy of the trace starts at a different offset, and no two copies share a prompt.
http::Generation request_of(const bench::Arrival& arrival, int copy) {
  http::Generation request{.name = "request", .max_new_tokens = std::max(arrival.output_tokens, 1)};
  for (int position = 0; position * scale < arrival.prompt_tokens; ++position) {
    Random text(mix(arrival.blocks.at(position / block_tokens) * block_tokens + position % block_tokens) +
                copy);
    request.prompt.push_back(text.between(0, ToyModel::vocabulary - 1));
  }
  return request;
}

std::vector<Client*> schedule_clients(Simulation& simulation, const Trace& trace, int copies) {
  std::vector<Client*> clients;
  for (int copy = 0; copy < copies; ++copy) {
    const double start = (trace.back().at - in_seconds(length)) * copy / copies;
    for (const bench::Arrival& arrival : trace) {
      if (arrival.at < start || arrival.at >= start + in_seconds(length)) continue;
      Client* client = clients.emplace_back(&simulation.add_client(request_of(arrival, copy)));
      const auto due = std::chrono::round<Duration>(std::chrono::duration<double>(arrival.at - start));
      simulation.world().clock().after(due, [client] { client->ask(); });
    }
  }
  return clients;
}

// Cycles through four faults: a rank crash, a host's power loss, an 8 s partition, and a host's restart.
void strike(Simulation& simulation, int turn) {
  World& world = simulation.world();
  std::vector<Machine*> workers = simulation.site().workers();
  std::erase_if(workers, [](const Machine* each) { return !each->config().is_worker(); });
  Machine& worker = *world.random().pick(workers);
  const std::string& name = worker.node_process().id.node();
  HostFaults& faults = simulation.faults().of_hosts();
  if (turn % 4 == 0) {
    std::vector<Process*> ranks = world.living();
    std::erase_if(ranks, [](const Process* process) { return group_of(process->id) == process->id.name(); });
    return simulation.faults().crash(*world.random().pick(ranks));
  }
  if (turn % 4 == 1) return faults.cut_power(worker);
  if (turn % 4 == 3) return faults.terminate(worker);
  faults.partition(worker, {.from = name, .until = world.clock().now() + 8s});
  faults.partition(worker, {.to = name, .until = world.clock().now() + 8s});
}

// Crashes the coordinator, and returns the time that its replacement's cores take to learn all groups and
// their cached pages.
double seconds_to_replace_coordinator(Simulation& simulation, const CoordinatorTimer& timer) {
  const double before = timer.seconds();
  simulation.faults().crash(*simulation.machine().coordinator());
  simulation.run_until_whole();
  return timer.seconds() - before;
}

void print_row(const Trace& trace, int pairs) {
  Simulation simulation(cluster_of(pairs), 1, Timing::even);
  simulation.run_until_whole();
  CoordinatorTimer timer;
  simulation.world().observe(timer);
  const int copies = std::max(static_cast<int>(copies_per_pair * pairs), 1);
  const auto requests = static_cast<double>(schedule_clients(simulation, trace, copies).size());
  const int faults = static_cast<int>(length / fault_interval);
  for (int turn = 0; turn < faults; ++turn) {
    simulation.run_for(fault_interval);
    strike(simulation, turn);
  }
  const int open_streams = simulation.take_audit().live_requests;
  simulation.heal_and_demand_progress();

  Tally tally = simulation.tally();
  const std::int64_t complete = tally.endings[msg::CAUSE_LENGTH] - 1;  // The probe request is not counted.
  const double seconds = timer.seconds();
  fmt::print(
      "| {0}+{0} | {1:.0f} | {2:.0f} | {3} | {4} | {5} | {6} | {7:.2f} ms | {8:.0f}% | {9} | {10:.0f} ms |\n",
      pairs, requests / in_seconds(length), static_cast<double>(tally.tokens) / in_seconds(length), complete,
      tally.resumed, static_cast<std::int64_t>(requests) - complete - tally.endings[msg::CAUSE_FAILED],
      tally.endings[msg::CAUSE_FAILED], 1000 * seconds / requests, 100 * seconds / in_seconds(length),
      open_streams, 1000 * seconds_to_replace_coordinator(simulation, timer));
  std::fflush(stdout);
}

}  // namespace
}  // namespace baton::sim

int main(int count, char** words) try {
  if (count < 2) throw std::runtime_error("usage: scale_benchmark TRACE.jsonl [PAIRS...]");
  const auto trace = baton::bench::read_trace(words[1]);
  if (trace.front().blocks.empty()) throw std::runtime_error("the trace has no hash_ids");
  fmt::print(
      "| Groups | Requests/s | Tokens/s | Complete | Of them resumed | Refused | Failed | Coordinator, a "
      "request | "
      "Of one core | Open streams | New coordinator |\n|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  if (count == 2) baton::sim::print_row(trace, 64);
  for (int word = 2; word < count; ++word) baton::sim::print_row(trace, std::max(std::stoi(words[word]), 1));
} catch (const std::exception& error) {
  fmt::print(stderr, "scale_benchmark: {}\n", error.what());
  return 1;
}
