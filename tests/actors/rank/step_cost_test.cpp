#include "actors/rank/step_cost.hpp"

#include <doctest/doctest.h>

#include <random>

#include "actors/protocol/prefill_cost.hpp"

namespace baton::actors {
namespace {

constexpr int chunk_tokens = 4096;

// A group of GPUs, whose steps take up to `noise` longer or shorter than they should.
struct TimedGroup {
  double noise = 0;
  double slowdown = 1;
  std::mt19937 random{1};
  StepCost model;

  double true_seconds(int tokens, int first) const {
    double seconds = 0.025;
    for (int position = first; position < first + tokens; ++position)
      seconds += (1 + position / 190e3) / 66e3;
    return slowdown * seconds;
  }

  void prefill(int tokens) {
    for (int first = 0; first < tokens; first += chunk_tokens) {
      const int count = std::min(chunk_tokens, tokens - first);
      msg::StepDone done;
      done.set_prompt_tokens(count);
      done.set_prompt_positions(std::int64_t{count} * first + std::int64_t{count} * (count - 1) / 2);
      const double error = std::uniform_real_distribution(-noise, noise)(random);
      done.set_duration(from_seconds(true_seconds(count, first) * (1 + error)).count());
      model.note(done);
    }
  }

  // The predicted time of a prompt of whole chunks, over its true time.
  double ratio_for(int tokens) const {
    const StepTerms terms = model.coefficients();
    msg::PrefillCost cost;
    cost.set_step(terms.steps);
    cost.set_token(terms.prompt_tokens);
    cost.set_position(terms.prompt_positions);
    double seconds = 0;
    for (int first = 0; first < tokens; first += chunk_tokens) seconds += true_seconds(chunk_tokens, first);
    return prefill_seconds(cost, chunk_tokens, tokens, tokens) / seconds;
  }
};

TEST_CASE("a nearly empty step is a fixed cost, and says nothing about a token's") {
  TimedGroup group;
  group.prefill(1);
  CHECK(group.model.coefficients().steps == doctest::Approx(0.025).epsilon(0.001));
  CHECK(group.model.coefficients().prompt_tokens == 0);
}

TEST_CASE("the cost model is right from one token to 512K, after prompts of a fifth of that") {
  TimedGroup group{.noise = 0.05};
  for (const int tokens : {1, 300, 2000, 100'000, 40, 100'000}) group.prefill(tokens);
  const double one_token = group.model.coefficients().seconds_for({.steps = 1, .prompt_tokens = 1});
  CHECK(one_token / group.true_seconds(1, 0) == doctest::Approx(1).epsilon(0.05));
  for (const int tokens : {4 << 10, 32 << 10, 128 << 10, 512 << 10}) {
    INFO(tokens);
    CHECK(group.ratio_for(tokens) == doctest::Approx(1).epsilon(0.05));
  }
}

TEST_CASE("thousands of short prompts do not erase what a long one showed") {
  TimedGroup group{.noise = 0.05};
  group.prefill(512 << 10);
  for (int count = 0; count < 5000; ++count) group.prefill(20);
  CHECK(group.ratio_for(512 << 10) == doctest::Approx(1).epsilon(0.05));
}

TEST_CASE("the cost model follows a device that slows down") {
  TimedGroup group;
  group.prefill(256 << 10);
  group.slowdown = 2;
  CHECK(group.ratio_for(256 << 10) == doctest::Approx(0.5).epsilon(0.02));
  for (int count = 0; count < 2; ++count) group.prefill(256 << 10);
  CHECK(group.ratio_for(256 << 10) == doctest::Approx(1).epsilon(0.05));
}

TEST_CASE("no coefficient is negative, even if larger steps were quicker") {
  const StepSample samples[] = {{{.steps = 1, .prompt_tokens = 10}, 0.2},
                                {{.steps = 1, .prompt_tokens = 1000}, 0.1}};
  const StepTerms cost = fit_step_cost(samples);
  CHECK(cost.prompt_tokens == 0);
  CHECK(cost.steps > 0.1);
  CHECK(cost.steps < 0.2);
}

}  // namespace
}  // namespace baton::actors
