// Times the host cache tier's index with entries for 300 GB of SmolLM2's KV pages. No pages are allocated.
#include <benchmark/benchmark.h>

#include <random>
#include <vector>

#include "actors/hicache/host_index.hpp"
#include "actors/hicache/manager.hpp"

namespace baton::actors {
namespace {

constexpr std::int64_t page_bytes = 737'280;
constexpr int prompt_pages = 128;

int pages_in(const benchmark::State& state) {
  return static_cast<int>(state.range(0) * 1'000'000'000 / page_bytes);
}

std::vector<msg::PageKey> random_prompt(std::mt19937_64& random) {
  std::vector<msg::PageKey> keys(prompt_pages);
  for (msg::PageKey& key : keys) std::ranges::generate(key.bytes, std::ref(random));
  return keys;
}

void add(HostIndex& index, msg::PageKeys keys) {
  std::optional<int> parent;
  for (const msg::PageKey& key : keys) {
    const int slot = index.claim(parent).value();
    index.list(slot, key);
    index[slot].is_whole = true;
    index[slot].pins = 0;
    parent = slot;
  }
}

void count_pages(benchmark::State& state) {
  state.counters["per page"] = benchmark::Counter(
      prompt_pages, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert);
}

// Prompts are picked at random, so that nearly every page's lookup misses the CPU's caches.
void look_up(benchmark::State& state) {
  std::mt19937_64 random;
  HostIndex index(pages_in(state));
  std::vector<std::vector<msg::PageKey>> prompts(pages_in(state) / prompt_pages);
  for (auto& prompt : prompts) add(index, prompt = random_prompt(random));
  for ([[maybe_unused]] auto _ : state) {
    if (index.match(prompts[random() % prompts.size()]).size() != prompt_pages) state.SkipWithError("a miss");
  }
  count_pages(state);
}

void start(benchmark::State& state) {
  msg::TierShape tiers;
  tiers.set_page_bytes(page_bytes);
  tiers.set_host_pages(pages_in(state));
  for ([[maybe_unused]] auto _ : state) {
    Manager manager(tiers, {});
    benchmark::DoNotOptimize(manager);
  }
}

BENCHMARK(look_up)->ArgName("GB")->Arg(3)->Arg(300)->Arg(3000);
BENCHMARK(start)->ArgName("GB")->Arg(3)->Arg(300)->Arg(3000);

}  // namespace
}  // namespace baton::actors

BENCHMARK_MAIN();
