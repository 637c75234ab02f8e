// Times whole steps of a model with random weights, as a rank runs them: planned on the CPU, queued behind
// each other, and sampled.
#pragma once

#include <functional>
#include <random>

#include "model/forward/runner.hpp"

namespace baton::selftest {

// The largest steps that will be timed.
struct StepSizes {
  int prompt_tokens = 0;  // Of one step.
  int longest_context = 0;
  int streams = 0;
  int streams_context = 0;
};

class StepTimer {
 public:
  StepTimer(kernels::Device& device, const model::Spec& spec, const model::CacheLayout& layout,
            StepSizes sizes);

  // Warms up as a rank does. Returns what model::warm_up() returns.
  std::string warm_up();

  // Each result is in seconds, and is the median of several runs.
  double prefill(int tokens);
  // Every stream has pages of its own, with the KV of a real prompt.
  double decode(int streams, int context, float temperature = 1);

  // The time of one whole prompt, and of its slowest step, which is what the watchdog sees.
  struct LongPrompt {
    double seconds = 0;
    double slowest_step = 0;
  };
  LongPrompt long_prompt(int tokens);

 private:
  struct TimedSequence {
    std::vector<std::int32_t> pages;
    std::vector<std::int32_t> state;
  };

  TimedSequence sequence(int index, int context) const;
  std::span<const model::Token> random_tokens(int count);

  kernels::Device& device_;
  model::Weights weights_;
  model::RunnerLimits limits_;
  model::KvCache cache_;
  model::Runner runner_;
  std::mt19937 random_{1};
  std::vector<model::Token> tokens_;
};

double seconds_of(const std::function<void()>& run);
double median_seconds(int runs, const std::function<void()>& run);

}  // namespace baton::selftest
