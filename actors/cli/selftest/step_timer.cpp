#include "actors/cli/selftest/step_timer.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "model/forward/warm_up.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::selftest {
namespace {

// Each decode run has this many steps, and the contexts pass their stated length halfway through the runs.
constexpr int timed_steps = 16;

int pages_of(const model::CacheLayout& layout, int context) {
  return kernels::divide_up(context, layout.page_tokens) + layout.state_pages;
}

model::RunnerLimits limits_for(const kernels::Device& device, StepSizes sizes) {
  model::RunnerLimits limits{.max_step_tokens = std::max(sizes.prompt_tokens, sizes.streams),
                             .max_rows = sizes.streams,
                             .max_context = sizes.longest_context,
                             .max_graph_rows = sizes.streams};
  if (device.has_graphs()) limits.max_logit_rows = model::gpu_logit_rows;
  return limits;
}

}  // namespace

double seconds_of(const std::function<void()>& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median_seconds(int runs, const std::function<void()>& run) {
  std::vector<double> times(runs);
  std::ranges::generate(times, [&] { return seconds_of(run); });
  std::ranges::sort(times);
  return times[runs / 2];
}

StepTimer::StepTimer(kernels::Device& device, const model::Spec& spec, const model::CacheLayout& layout,
                     StepSizes sizes)
    : device_(device),
      weights_(model::Descriptor(model::pack_dummy_weights(spec)).get()),
      limits_(limits_for(device, sizes)),
      cache_(device, layout, {},
             std::max(pages_of(layout, sizes.longest_context),
                      (sizes.streams + 1) * pages_of(layout, sizes.streams_context)) +
                 layout.state_pages),
      runner_(device, nullptr, weights_, cache_, {}, limits_) {}

std::string StepTimer::warm_up() {
  return model::warm_up(runner_, cache_, limits_, weights_.spec().vocab_size);
}

double StepTimer::prefill(int tokens) {
  return median_seconds(5, [&] { long_prompt(tokens); });
}

StepTimer::LongPrompt StepTimer::long_prompt(int tokens) {
  const TimedSequence own = sequence(0, tokens);
  const model::Sampling sampling;
  LongPrompt times;
  for (int first = 0; first < tokens; first += limits_.max_step_tokens) {
    const int count = std::min(limits_.max_step_tokens, tokens - first);
    const model::Row row{
        random_tokens(count), first, own.pages, first + count == tokens ? &sampling : nullptr, 1, own.state};
    const double seconds = seconds_of([&] { runner_.run({&row, 1}); });
    if (!runner_.overflowed_rows().empty()) throw std::runtime_error("a prompt overflowed");
    times = {times.seconds + seconds, std::max(times.slowest_step, seconds)};
  }
  return times;
}

double StepTimer::decode(int streams, int context, float temperature) {
  constexpr int runs = 3;
  int position = context - runs * timed_steps / 2;
  long_prompt(position);
  const TimedSequence first = sequence(0, position);
  std::vector<TimedSequence> sequences;
  for (int stream = 0; stream < streams; ++stream) {
    const TimedSequence& own = sequences.emplace_back(sequence(stream, context + runs * timed_steps / 2));
    if (stream == 0) continue;
    cache_.copy_pages(first.pages, own.pages);
    cache_.copy_pages(first.state, own.state);
  }
  device_.synchronize();

  const model::Sampling sampling{.temperature = temperature};
  const auto run = [&] {
    for (int step = 0; step < timed_steps; ++step, ++position) {
      const std::span<const model::Token> tokens = random_tokens(streams);
      std::vector<model::Row> rows;
      for (const TimedSequence& own : sequences)
        rows.push_back(
            {tokens.subspan(rows.size(), 1), position, own.pages, &sampling, rows.size(), own.state});
      while (!runner_.can_queue_step()) runner_.try_finish();
      runner_.start(rows);
    }
    device_.synchronize();
    while (runner_.try_finish()) {
      if (!runner_.overflowed_rows().empty()) throw std::runtime_error("a decode step overflowed");
    }
  };
  return median_seconds(runs, run) / timed_steps;
}

// The state comes first, so that sequence 0 has the same pages at any length.
StepTimer::TimedSequence StepTimer::sequence(int index, int context) const {
  const model::CacheLayout& layout = cache_.layout();
  std::vector<std::int32_t> all(pages_of(layout, context));
  std::iota(all.begin(), all.end(), index * static_cast<int>(all.size()));
  return {{all.begin() + layout.state_pages, all.end()}, {all.begin(), all.begin() + layout.state_pages}};
}

std::span<const model::Token> StepTimer::random_tokens(int count) {
  tokens_.resize(count);
  std::ranges::generate(tokens_,
                        [this] { return static_cast<model::Token>(random_() % weights_.spec().vocab_size); });
  return tokens_;
}

}  // namespace baton::selftest
