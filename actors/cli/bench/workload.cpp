#include "actors/cli/bench/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "actors/cli/bench/scramble.hpp"
#include "actors/cli/bench/trace.hpp"

namespace baton::bench {
namespace {

int pick(TokenRange range, std::uint64_t bits) {
  return range.least + static_cast<int>(bits % (range.most - range.least + 1));
}

bool is_full(const Workload& workload, const Options& options) {
  return options.requests && std::ssize(workload.arrivals) >= *options.requests;
}

void refuse_too_many(const std::vector<Phase>& phases) {
  double expected = 0;
  for (const Phase& phase : phases) expected += phase.seconds * phase.rate;
  if (expected <= most_requests) return;
  throw std::runtime_error(
      fmt::format("that is {:.0f} requests, and the most is {}", expected, most_requests));
}

Workload plan_poisson(const Options& options) {
  std::vector<Phase> phases = options.phases;
  if (phases.empty()) phases.push_back({options.arrival_seconds(), options.rate});
  if (!options.requests) refuse_too_many(phases);

  Workload workload;
  std::mt19937_64 random(options.seed.value_or(0));
  std::exponential_distribution<double> gap;
  for (Phase phase : phases) {
    if (is_full(workload, options)) break;
    for (double offset = 0; phase.rate > 0;) {
      offset += gap(random) / phase.rate;
      if (offset >= phase.seconds) break;
      const int number = static_cast<int>(workload.arrivals.size());
      workload.arrivals.push_back(draw_arrival(options, number, workload.seconds + offset));
      if (is_full(workload, options)) phase.seconds = offset;
    }
    workload.phases.push_back(phase);
    workload.seconds += phase.seconds;
  }
  return workload;
}

Workload plan_closed_loop(const Options& options) {
  Workload workload;
  for (int number = 0; number < options.concurrency && !is_full(workload, options); ++number) {
    workload.arrivals.push_back(draw_arrival(options, number, 0));
  }
  if (!options.requests) workload.seconds = options.arrival_seconds();
  return workload;
}

int scale_length(int tokens, double scale) {
  return static_cast<int>(std::clamp<double>(std::round(tokens * scale), 1, most_tokens));
}

Workload plan_trace(const Options& options) {
  Workload workload;
  for (Arrival& arrival : read_trace(options.trace)) {
    arrival.at *= options.time_scale;
    if (is_full(workload, options) || arrival.at >= options.arrival_seconds()) break;
    arrival.prompt_tokens = scale_length(arrival.prompt_tokens, options.length_scale);
    arrival.output_tokens = scale_length(arrival.output_tokens, options.length_scale);
    workload.seconds = arrival.at;
    workload.arrivals.push_back(std::move(arrival));
  }
  return workload;
}

}  // namespace

Workload plan_workload(const Options& options) {
  if (!options.trace.empty()) return plan_trace(options);
  if (options.concurrency > 0) return plan_closed_loop(options);
  Workload workload = plan_poisson(options);
  if (workload.arrivals.empty())
    throw std::runtime_error("no request would arrive: raise the rate or the time");
  return workload;
}

Arrival draw_arrival(const Options& options, int number, double at) {
  const std::uint64_t key = scramble(options.seed.value_or(0), number);
  return {.at = at,
          .prompt_tokens = pick(options.prompt_tokens, scramble(key, 0)),
          .output_tokens = pick(options.output_tokens, scramble(key, 1))};
}

}  // namespace baton::bench
