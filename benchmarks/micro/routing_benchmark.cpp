// Sends a Mooncake trace through a simulated cluster with four prefill groups, and compares its prefix cache
// hit rate with two baselines: one ideal LRU cache of the same total size, and four behind round-robin:
//
//   routing_benchmark TRACE.jsonl
//
// One simulated page stands for one of the trace's blocks, so lengths and speeds are scaled alike.
#include <fmt/core.h>

#include <list>
#include <unordered_map>

#include "actors/cli/bench/trace.hpp"
#include "actors/sim/simulation.hpp"

namespace baton::sim {
namespace {

constexpr int groups = 4;
constexpr int scale = bench::trace_block_tokens / ToyModel::page_tokens;
// One group's speed. With no cache, the conversation trace then keeps four groups half busy.
constexpr int prefill_tokens_per_second = 20'000;
constexpr int chunk_tokens = 4096;

using Trace = std::vector<bench::Arrival>;

int prompt_tokens_of(const bench::Arrival& arrival) {
  return (arrival.prompt_tokens + scale - 1) / scale;
}

// An LRU cache that keeps only full pages, and evicts a prompt's last pages first.
class IdealCache {
 public:
  explicit IdealCache(int pages) : capacity_(pages) {}

  // Caches the prompt, and returns how many of its tokens were cached already.
  int serve(const bench::Arrival& arrival) {
    const int tokens = prompt_tokens_of(arrival);
    int hits = 0;
    while (hits < (tokens - 1) / ToyModel::page_tokens && places_.contains(arrival.blocks.at(hits))) ++hits;
    for (int page = tokens / ToyModel::page_tokens - 1; page >= 0; --page) touch(arrival.blocks.at(page));
    for (; std::ssize(order_) > capacity_; order_.pop_front()) places_.erase(order_.front());
    return hits * ToyModel::page_tokens;
  }

 private:
  void touch(std::uint64_t block) {
    if (places_.contains(block)) order_.erase(places_.at(block));
    places_[block] = order_.insert(order_.end(), block);
  }

  int capacity_;
  std::list<std::uint64_t> order_;
  std::unordered_map<std::uint64_t, std::list<std::uint64_t>::iterator> places_;
};

double hit_rate_in_turn(const Trace& trace, int caches, int pages_each) {
  std::vector<IdealCache> all(caches, IdealCache(pages_each));
  double hits = 0;
  double tokens = 0;
  for (std::size_t index = 0; index < trace.size(); ++index) {
    hits += all[index % caches].serve(trace[index]);
    tokens += prompt_tokens_of(trace[index]);
  }
  return hits / tokens;
}

http::Generation request_of(const bench::Arrival& arrival) {
  http::Generation request{.name = "request", .max_new_tokens = 1};
  for (int position = 0; position < prompt_tokens_of(arrival); ++position) {
    Random block(arrival.blocks.at(position / ToyModel::page_tokens) * ToyModel::page_tokens +
                 position % ToyModel::page_tokens);
    request.prompt.push_back(block.between(0, ToyModel::vocabulary - 1));
  }
  return request;
}

Scenario cluster_of(int device_pages, int host_pages) {
  Scenario scenario{
      .model = {1, 1},
      .step_cost = {
          .steps = 5e-3, .prompt_tokens = 1.0 * scale / prefill_tokens_per_second, .decode_tokens = 1e-3}};
  scenario.config.admission.enabled = false;  // So that every request is served.
  for (int index = 0; index < groups; ++index) {
    scenario.add_group(msg::ROLE_PREFILL, 1, device_pages).set_chunk_tokens(chunk_tokens / scale);
  }
  scenario.add_group(msg::ROLE_DECODE, 1, device_pages);
  if (host_pages > 0) scenario.add_tiers(host_pages, 0);
  scenario.config.hicache.write_policy = "back";
  return scenario;
}

double simulated_hit_rate(const Trace& trace, int device_pages, int host_pages) {
  Simulation simulation(cluster_of(device_pages, host_pages), 1, Timing::even);
  simulation.run_until_whole();
  const Time start = simulation.world().clock().now();
  for (const bench::Arrival& arrival : trace) {
    const Time due = start + std::chrono::duration_cast<Duration>(std::chrono::duration<double>(arrival.at));
    simulation.run_for(due - simulation.world().clock().now());
    simulation.add_client(request_of(arrival)).ask();
  }
  const Tally& tally = simulation.tally();
  simulation.run_until("every answer", [&] { return tally.tokens == std::ssize(trace); });
  return static_cast<double>(tally.device_hits + tally.host_hits) / static_cast<double>(tally.prompt_tokens);
}

void print_row(const Trace& trace, int device_tokens, int host_tokens) {
  const int device_pages = device_tokens / groups / bench::trace_block_tokens;
  const int host_pages = host_tokens / bench::trace_block_tokens;
  const double ours = simulated_hit_rate(trace, device_pages, host_pages);
  const double ideal = hit_rate_in_turn(trace, 1, groups * device_pages + host_pages);
  // All groups share the host tier whatever the routing, so round-robin is compared only without that tier.
  const std::string in_turn =
      host_pages > 0 ? "" : fmt::format("{:.1f}%", 100 * hit_rate_in_turn(trace, groups, device_pages));
  fmt::print("| {:g}M | {:g}M | {:.1f}% | {:.1f}% | {:.1f}% | {} |\n", device_tokens / 1e6, host_tokens / 1e6,
             100 * ours, 100 * ideal, 100 * ours / ideal, in_turn);
}

}  // namespace
}  // namespace baton::sim

int main(int count, char** words) try {
  if (count != 2) throw std::runtime_error("usage: routing_benchmark TRACE.jsonl");
  const auto trace = baton::bench::read_trace(words[1]);
  if (trace.front().blocks.empty()) throw std::runtime_error("the trace has no hash_ids");
  fmt::print("| Device tokens | Host tokens | baton | One ideal LRU | baton, of that | Round robin |\n");
  fmt::print("|--:|--:|--:|--:|--:|--:|\n");
  constexpr int million = 1'000'000;
  for (const int millions : {1, 3, 10, 50}) baton::sim::print_row(trace, millions * million, 0);
  for (const int millions : {9, 49}) baton::sim::print_row(trace, million, millions * million);
} catch (const std::exception& error) {
  fmt::print(stderr, "routing_benchmark: {}\n", error.what());
  return 1;
}
