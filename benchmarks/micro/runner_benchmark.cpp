// Times whole forward steps of a real model, without the server:
//
//   runner_benchmark [--benchmark_...] MODEL_FOLDER THREADS [int8|int4]
#include <benchmark/benchmark.h>

#include <cstdio>
#include <exception>
#include <numeric>
#include <string>

#include "model/config/read_spec.hpp"
#include "model/forward/runner.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::model {
namespace {

constexpr RunnerLimits limits{.max_step_tokens = 512, .max_rows = 16, .max_context = 4096};
constexpr int pool_pages = limits.max_context / kernels::page_tokens;
const Sampling greedy{.temperature = 0};

std::filesystem::path folder;
Spec spec;
int threads = 1;

struct Engine {
  Engine() {
    std::iota(pages.begin(), pages.end(), 0);
    for (int index = 0; index < std::ssize(prompt); ++index)
      prompt[index] = index * 97 % weights.spec().vocab_size;
    for (int first = 0; first < limits.max_context; first += limits.max_step_tokens) {
      const Row row{prompt, first, pages};
      runner.run({&row, 1});
    }
  }

  std::unique_ptr<kernels::Device> device = kernels::make_cpu_device(threads, kernels::Precision::fastest);
  Weights weights{Descriptor(pack_weights(folder, spec)).get()};
  KvCache cache{*device, cache_layout(weights.spec(), KvDtype::bf16), {}, pool_pages};
  Runner runner{*device, nullptr, weights, cache, {}, limits};
  std::vector<std::int32_t> pages = std::vector<std::int32_t>(pool_pages);
  std::vector<Token> prompt = std::vector<Token>(limits.max_step_tokens);
};

// The engine is created on first use, with every KV page filled.
Engine& engine() {
  static Engine shared;
  return shared;
}

void pack(benchmark::State& state) {
  while (state.KeepRunning()) Descriptor{pack_weights(folder, spec)};
}

void prefill(benchmark::State& state) {
  const Row row{std::span(engine().prompt).first(state.range(0)), 0, engine().pages, &greedy};
  while (state.KeepRunning()) engine().runner.run({&row, 1});
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

void decode(benchmark::State& state) {
  const auto streams = static_cast<int>(state.range(0));
  const auto context = static_cast<int>(state.range(1));
  std::vector<Row> rows;
  for (int stream = 0; stream < streams; ++stream) {
    rows.push_back({std::span(engine().prompt).subspan(stream, 1), context - 1,
                    std::span(engine().pages).subspan(stream * context / kernels::page_tokens), &greedy});
  }
  while (state.KeepRunning()) engine().runner.run(rows);
  state.SetItemsProcessed(state.iterations() * streams);
}

BENCHMARK(pack)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(prefill)->Arg(256)->Arg(512)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(decode)
    ->ArgNames({"streams", "context"})
    ->Args({1, 96})
    ->Args({4, 96})
    ->Args({16, 96})
    ->Args({1, 4096})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace baton::model

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (argc != 3 && argc != 4)
    throw std::runtime_error("usage: runner_benchmark [--benchmark_...] MODEL_FOLDER THREADS [int8|int4]");
  baton::model::folder = argv[1];
  baton::model::spec = baton::model::read_spec(argv[1]);
  baton::model::spec.quantization = baton::model::quantization_named(argc == 4 ? argv[3] : "none");
  baton::model::threads = std::stoi(argv[2]);
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
