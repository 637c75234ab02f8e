// Prints the machine's roofline for a number of threads as JSON: memory read bandwidth, and the peak rates
// of the instructions that the CPU device uses for 16-bit weights and for integer weights.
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
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "kernels/cpu/device.hpp"
#include "kernels/mapping.hpp"

namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr std::size_t lanes = hn::MaxLanes(Floats());

using Vector = hn::Vec<Floats>;

// Independent accumulators. Two units with a latency of six cycles need 12.
constexpr int chains = HWY_TARGET == HWY_AVX2 ? 12 : 16;
constexpr int multiply_rounds = 1 << 24;
// Much larger than a CPU's caches, so that the reads go to memory.
constexpr std::size_t memory_bytes = std::size_t{1} << 30;

// Each is the instructions for one accumulator's step, and how many multiply-adds they are in each lane.
struct F32Step {
  static constexpr int multiply_adds = 1;
  static void add(Vector& sum, Vector factor) { sum = hn::MulAdd(factor, factor, sum); }
};

#if HWY_TARGET == HWY_AVX3
struct Bf16Step {
  static constexpr int multiply_adds = 2;
  static void add(Vector& sum, Vector factor) {
    asm("vdpbf16ps %1, %1, %0" : "+v"(sum.raw) : "v"(factor.raw));
  }
};
#endif

struct IntegerStep {
  static constexpr int multiply_adds = 4;
  static void add(Vector& sum, Vector factor) {
#if defined(__AVX512VNNI__)
    asm("vpdpbusd %1, %1, %0" : "+v"(sum.raw) : "v"(factor.raw));
#elif defined(__AVXVNNI__)
    asm("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum.raw) : "x"(factor.raw));
#elif HWY_ARCH_X86
    Vector products;
    asm("vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(factor.raw));
#else
    asm("smlal %0.8h, %1.8b, %1.8b; smlal2 %0.8h, %1.16b, %1.16b" : "+w"(sum.raw) : "w"(factor.raw));
#endif
  }
};

template <class Step>
float multiply_and_add(int seed) {
  Vector sums[chains];
  HWY_UNROLL(16)
  for (int chain = 0; chain < chains; ++chain) sums[chain] = hn::Set(Floats(), static_cast<float>(chain));
  const auto factor = hn::Set(Floats(), static_cast<float>(seed + 1));
  for (int round = 0; round < multiply_rounds; ++round) {
    HWY_UNROLL(16)
    for (Vector& sum : sums) Step::add(sum, factor);
  }
  auto total = hn::Zero(Floats());
  HWY_UNROLL(16)
  for (const Vector sum : sums) total += sum;
  return hn::GetLane(total);
}

// Reads one float from each cache line, in `streams` interleaved sequential passes.
float read_in_streams(const float* values, std::size_t count, std::size_t streams) {
  constexpr std::size_t line = 16;
  constexpr std::size_t ahead = 512;
  const std::size_t each = count / streams / line * line - line;  // So that streams do not share cache sets.
  float sum = 0;
  for (std::size_t index = 0; index < each; index += line) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      __builtin_prefetch(values + stream * each + index + ahead, 0, 3);
      sum += values[stream * each + index];
    }
  }
  return sum;
}

template <class Work>
double least_seconds(int threads, const Work& work) {
  double least = 1e9;
  for (int round = 0; round < 5; ++round) {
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

template <class Step>
double operations_per_second(int threads) {
  return 2.0 * Step::multiply_adds * lanes * chains * multiply_rounds * threads /
         least_seconds(threads, multiply_and_add<Step>);
}

#if HWY_TARGET == HWY_AVX3
// An AMX instruction multiplies 16 rows by 16 in bf16, over 32 columns. In int8 it takes 64 in the same time.
double amx_flops_per_second(int threads) {
  const auto work = [](int) {
    // A palette, then eight registers of 64 bytes by 16 rows.
    alignas(64) std::array<std::uint8_t, 64> shapes{1};
    for (int tile = 0; tile < 8; ++tile)
      std::tie(shapes[16 + 2 * tile], shapes[48 + tile]) = std::pair(64, 16);
    asm volatile("ldtilecfg %0" : : "m"(shapes));
    for (int round = 0; round < multiply_rounds / 16; ++round) {
      asm volatile(
          "tdpbf16ps %tmm6, %tmm4, %tmm0; tdpbf16ps %tmm7, %tmm4, %tmm1;"
          "tdpbf16ps %tmm6, %tmm5, %tmm2; tdpbf16ps %tmm7, %tmm5, %tmm3");
    }
    return 0.0F;
  };
  return 2.0 * 16 * 16 * 32 * multiply_rounds / 4 * threads / least_seconds(threads, work);
}
#endif

// For 16-bit weights, and for integer weights.
std::pair<double, double> rates_of([[maybe_unused]] const std::string& arithmetic, int threads) {
#if HWY_TARGET == HWY_AVX3
  if (arithmetic == "amx") {
    const double flops = amx_flops_per_second(threads);
    return {flops, 2 * flops};
  }
  if (arithmetic == "avx512bf16")
    return {operations_per_second<Bf16Step>(threads), operations_per_second<IntegerStep>(threads)};
#endif
  return {operations_per_second<F32Step>(threads), operations_per_second<IntegerStep>(threads)};
}

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "an unnamed CPU";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: machine_limits THREADS");
  const int threads = std::max(std::stoi(argv[1]), 1);
  const baton::kernels::cpu::InstructionSet* instructions = baton::kernels::cpu::best_instruction_set();
  if (instructions == nullptr) throw std::runtime_error("this CPU has neither AVX2 nor NEON");
  const auto [float_rate, integer_rate] = rates_of(instructions->fastest.name, threads);
  const nlohmann::json limits{{"cpu", cpu_name()},
                              {"instruction_set", instructions->title},
                              {"bandwidth", bytes_per_second(threads)},
                              {"float_rate", float_rate},
                              {"integer_rate", integer_rate}};
  fmt::print("{}\n", limits.dump());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
