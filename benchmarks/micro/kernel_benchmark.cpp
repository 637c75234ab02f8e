// Times each CPU kernel on one thread, at SmolLM2-135M's sizes and with its data in cache.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/check/samples.hpp"
#include "kernels/device.hpp"

namespace baton::kernels {
namespace {

constexpr int hidden = 576;
constexpr int inner = 1536;
constexpr int heads = 9;
constexpr int kv_heads = 3;
constexpr int head_dim = 64;

struct Bench {
  std::byte* random_elements(Dtype dtype, std::size_t count, float spread = 1) {
    std::byte* data = buffers.emplace_back(device->allocate(count * element_bytes(dtype))).get();
    std::normal_distribution<float> normal(0, spread);
    for (std::size_t index = 0; index < count; ++index) {
      store_element(dtype, normal(random), data + index * element_bytes(dtype));
    }
    return data;
  }

  Activations activations(int rows, int width, float spread = 1) {
    const std::size_t count = static_cast<std::size_t>(rows) * width;
    return {reinterpret_cast<float*>(random_elements(Dtype::f32, count, spread)), rows, width};
  }

  Matrix matrix(Dtype dtype, int rows, int columns) {
    const check::RandomMatrix made(random, dtype, rows, columns);
    std::byte* data = buffers.emplace_back(device->allocate(made.storage.size())).get();
    std::ranges::copy(made.storage, data);
    return Matrix::dense(data, made.matrix.type(), rows, columns);
  }

  PagedKv cache(int tokens) {
    const std::size_t page_elements = std::size_t{2} * kv_heads * head_dim * page_tokens;
    return {random_elements(Dtype::bf16, page_elements * divide_up(tokens, page_tokens)), Dtype::bf16,
            kv_heads, head_dim, page_elements * element_bytes(Dtype::bf16)};
  }

  std::unique_ptr<Device> device = make_cpu_device(1, Precision::fastest);
  std::vector<Buffer> buffers;
  std::mt19937 random{1};
};

void report_flops(benchmark::State& state, double multiply_adds) {
  state.counters["flops"] = {2 * multiply_adds, benchmark::Counter::kIsIterationInvariantRate};
}

void gate_up(benchmark::State& state, Dtype dtype) {
  Bench bench;
  const auto tokens = static_cast<int>(state.range(0));
  const Gemm op{.input = bench.activations(tokens, hidden),
                .weights = bench.matrix(dtype, 2 * inner, hidden),
                .swiglu = true,
                .output = bench.activations(tokens, inner)};
  while (state.KeepRunning()) bench.device->gemm({&op, 1});
  report_flops(state, 2.0 * inner * hidden * tokens);
}

void down_in_slices(benchmark::State& state) {
  Bench bench;
  const auto tokens = static_cast<int>(state.range(0));
  std::array<int, max_slices> ends{};
  for (int slice = 0; slice < max_slices; ++slice) ends[slice] = (slice + 1) * inner / max_slices;
  const Gemm op{.input = bench.activations(tokens, inner),
                .weights = bench.matrix(Dtype::bf16, hidden, inner),
                .slice_ends = ends,
                .output = bench.activations(tokens, hidden)};
  while (state.KeepRunning()) bench.device->gemm({&op, 1});
  report_flops(state, 1.0 * inner * hidden * tokens);
}

void attention(benchmark::State& state) {
  Bench bench;
  const auto tokens = static_cast<int>(state.range(0));
  const auto context = static_cast<int>(state.range(1));
  std::vector<QueryBlock> blocks;
  for (int first = 0; first < tokens; first += cpu_query_block_tokens) {
    blocks.push_back({first, std::min(cpu_query_block_tokens, tokens - first), context - tokens + first, 0});
  }
  std::vector<std::int32_t> pages(divide_up(context, page_tokens));
  std::iota(pages.begin(), pages.end(), 0);
  const Gqa op{.queries = bench.activations(tokens, heads * head_dim),
               .cache = bench.cache(context),
               .group_size = heads / kv_heads,
               .scale = 0.125F,
               .blocks = blocks.data(),
               .block_count = static_cast<int>(blocks.size()),
               .pages = pages.data(),
               .output = bench.activations(tokens, heads * head_dim)};
  while (state.KeepRunning()) bench.device->gqa(op);
  report_flops(state, 2.0 * heads * head_dim * tokens * (context - (tokens - 1) / 2.0));
}

void add_norm(benchmark::State& state) {
  Bench bench;
  const auto tokens = static_cast<int>(state.range(0));
  const AddNorm op{.residual = bench.activations(tokens, hidden),
                   .update = bench.activations(tokens, hidden).data,
                   .norm = {bench.activations(1, hidden).data, hidden, 1e-5F},
                   .output = bench.activations(tokens, hidden)};
  while (state.KeepRunning()) bench.device->add_norm(op);
}

void rope_and_store(benchmark::State& state) {
  Bench bench;
  const auto tokens = static_cast<int>(state.range(0));
  std::vector<KvSlot> slots;
  std::vector<float> cos_sin;
  for (int token = 0; token < tokens; ++token) {
    slots.push_back({token / page_tokens, token % page_tokens});
    cos_sin.insert(cos_sin.end(), head_dim / 2, 0.6F);
    cos_sin.insert(cos_sin.end(), head_dim / 2, 0.8F);
  }
  const RopeAndStore op{.queries = bench.activations(tokens, heads * head_dim),
                        .keys = bench.activations(tokens, kv_heads * head_dim),
                        .values = bench.activations(tokens, kv_heads * head_dim),
                        .rope_channels = head_dim,
                        .cos_sin = cos_sin.data(),
                        .slots = slots.data(),
                        .cache = bench.cache(tokens)};
  while (state.KeepRunning()) bench.device->rope_and_store(op);
}

// Samples from a vocabulary of Qwen's size, which is three times SmolLM2's.
void sample(benchmark::State& state, SampleRequest request) {
  constexpr int vocab_size = 151936;
  Bench bench;
  SampleResult result;
  const Sample op{bench.activations(1, vocab_size, 3), vocab_size, &request, &result};
  while (state.KeepRunning()) bench.device->sample(op);
}

BENCHMARK_CAPTURE(gate_up, bf16, Dtype::bf16)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, int8, Dtype::int8)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, int4, Dtype::int4)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, scaled_fp8, Dtype::scaled_fp8)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, mxfp4, Dtype::mxfp4)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, nvfp4, Dtype::nvfp4)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, rowwise_int4, Dtype::rowwise_int4)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK_CAPTURE(gate_up, f16, Dtype::f16)->Arg(1)->Arg(512);
BENCHMARK_CAPTURE(gate_up, f32, Dtype::f32)->Arg(1)->Arg(512);
BENCHMARK(down_in_slices)->Arg(1)->Arg(16)->Arg(512);
BENCHMARK(attention)->ArgNames({"tokens", "context"})->Args({512, 512})->Args({1, 4096});
BENCHMARK(add_norm)->Arg(1)->Arg(512);
BENCHMARK(rope_and_store)->Arg(1)->Arg(512);
BENCHMARK_CAPTURE(sample, greedy, {.temperature = 0});
BENCHMARK_CAPTURE(sample, temperature, {.temperature = 0.7F, .uniform = 0.5});
BENCHMARK_CAPTURE(sample, top_k, {.temperature = 0.7F, .top_k = 50, .uniform = 0.5});
BENCHMARK_CAPTURE(sample, top_p, {.temperature = 0.7F, .top_p = 0.9F, .uniform = 0.5});
BENCHMARK_CAPTURE(sample, logprobs, {.temperature = 0, .logprobs = true, .top_tokens = 20});

}  // namespace
}  // namespace baton::kernels

BENCHMARK_MAIN();
