// Prints the machine's roofline for a number of threads as JSON: memory read bandwidth and peak f32 FLOP/s.
//
//   machine_limits THREADS
#include <fmt/core.h>

// Highway 1.0 does not compile with AVX3_DL as the native target, and SVE's vectors fit in no array.
#define HWY_DISABLED_TARGETS (HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#include <hwy/highway.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <exception>
#include <future>
#include <numeric>
#include <string>
#include <vector>

#include "kernels/mapping.hpp"

namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr std::size_t lanes = hn::MaxLanes(Floats());

// Independent accumulators. Two FMA units with a latency of four cycles need 8, and 12 leaves a margin.
constexpr int chains = 12;
constexpr int multiply_rounds = 1 << 24;
// Much larger than a CPU's caches, so that the reads go to memory.
constexpr std::size_t memory_bytes = std::size_t{1} << 30;

float multiply_and_add(float seed) {
  hn::Vec<Floats> sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = hn::Set(Floats(), static_cast<float>(chain));
  const auto factor = hn::Set(Floats(), seed);
  for (int round = 0; round < multiply_rounds; ++round) {
    HWY_UNROLL(12)
    for (auto& sum : sums) sum = hn::MulAdd(factor, factor, sum);
  }
  return hn::GetLane(std::accumulate(sums + 1, sums + chains, sums[0]));
}

// Reads one float from each cache line, in `streams` interleaved sequential passes.
float read_in_streams(const float* values, std::size_t count, std::size_t streams) {
  constexpr std::size_t line = 16;
  constexpr std::size_t ahead = 512;
  const std::size_t each = count / streams / line * line - line;  // So that streams do not share cache sets.
  float sum = 0;
  for (std::size_t index = 0; index < each; index += line) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      __builtin_prefetch(values + stream * each + index + ahead, 0, 2);
      sum += values[stream * each + index];
    }
  }
  return sum;
}

template <class Work>
double least_seconds(int threads, const Work& work) {
  double least = 1e9;
  for (int round = 0; round < 9; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::future<float>> results(threads);
    for (int thread = 0; thread < threads; ++thread)
      results[thread] = std::async(std::launch::async, work, thread);
    for (std::future<float>& result : results) result.get();
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

double bytes_per_second(int threads) {
  const baton::kernels::Mapping memory = baton::kernels::map_zeros(memory_bytes);
  std::memset(memory.get(), 0, memory_bytes);
  const std::size_t share = memory_bytes / sizeof(float) / threads;
  double least = 1e9;
  for (const std::size_t streams : {1, 2, 4, 8}) {
    const auto read = [&](int thread) {
      return read_in_streams(reinterpret_cast<const float*>(memory.get()) + thread * share, share, streams);
    };
    least = std::min(least, least_seconds(threads, read));
  }
  return memory_bytes / least;
}

double flops_per_second(int threads) {
  const auto work = [](int thread) { return multiply_and_add(static_cast<float>(thread + 1)); };
  return 2.0 * lanes * chains * multiply_rounds * threads / least_seconds(threads, work);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: machine_limits THREADS");
  const int threads = std::max(std::stoi(argv[1]), 1);
  fmt::print("{{\"bandwidth\": {}, \"flops\": {}}}\n", bytes_per_second(threads), flops_per_second(threads));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
