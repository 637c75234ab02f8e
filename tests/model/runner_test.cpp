// The runner against transformers, and what it refuses.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <set>
#include <stdexcept>

#include "model/config/read_spec.hpp"
#include "model/forward/step/step_plan.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

// NaN if any difference is.
float largest_difference(const std::vector<float>& actual, const std::vector<float>& expected) {
  REQUIRE(actual.size() == expected.size());
  float largest = 0;
  for (std::size_t index = 0; index < actual.size() && !std::isnan(largest); ++index) {
    const float difference = std::abs(actual[index] - expected[index]);
    if (!(difference <= largest)) largest = difference;
  }
  return largest;
}

TEST_CASE("logits agree with transformers at every position") {
  for (const std::string name : {"llama", "qwen2", "qwen3", "llama_uneven"}) {
    CAPTURE(name);
    const Weights weights = load_weights(fixture(name));
    const Golden golden = read_golden(name);
    const auto error = [&](GroupOptions options) {
      return largest_difference(Group(weights, options).all_logits(golden.tokens), golden.logits);
    };
    CHECK(error({}) < 2e-4);
    CHECK(error({.reference = true}) < 2e-4);
    // bf16 keeps 8 bits of each key and value, and the logits have a spread of about 1.
    CHECK(error({.kv_dtype = KvDtype::bf16}) < 0.1);
  }
}

// A narrow cache changes which experts and rows are picked, so only f32 can be held to transformers.
TEST_CASE("the families with experts agree with transformers at every position") {
  for (const std::string name : {"qwen3_moe", "deepseek_v3", "deepseek_v4_official", "deepseek_v4_quant"}) {
    CAPTURE(name);
    const Weights weights = load_weights(fixture(name));
    const Golden golden = read_golden(name);
    CHECK(largest_difference(Group(weights).all_logits(golden.tokens), golden.logits) < 2e-4);
    if (name == "deepseek_v4_quant") continue;  // The reference would take a minute.
    CHECK(largest_difference(Group(weights, {.reference = true}).all_logits(golden.tokens), golden.logits) <
          2e-4);
  }
}

TEST_CASE("the families with windows, delta nets and sparse MLA agree with transformers at every position") {
  for (const std::string name :
       {"qwen3_5", "qwen3_5_moe", "gpt_oss", "glm_moe_dsa", "deepseek_v32", "gemma4", "gemma4_small"}) {
    CAPTURE(name);
    const Weights weights = load_weights(fixture(name));
    const Golden golden = read_golden(name);
    CHECK(largest_difference(Group(weights).all_logits(golden.tokens), golden.logits) < 2e-4);
    CHECK(largest_difference(Group(weights, {.reference = true}).all_logits(golden.tokens), golden.logits) <
          2e-4);
  }
}

TEST_CASE("a row without sampling samples nothing, and progress counts layers") {
  const Weights weights = load_weights(fixture("llama"));
  Group group(weights);
  const std::vector<Token> tokens{5, 6, 7};
  const auto pages = page_table(0);
  CHECK(group.run(std::array{Row{tokens, 0, pages}}).tokens.empty());
  CHECK(group.runner(0).progress() == 3);
  CHECK(group.run({}).tokens.empty());
}

TEST_CASE("logprobs are reported only when asked for") {
  const Weights weights = load_weights(fixture("qwen3"));
  const std::vector<Token> tokens{5, 6, 7};
  const std::array pages{page_table(0), page_table(1), page_table(2)};
  const std::array samplings{Sampling{.temperature = 0}, Sampling{.temperature = 0, .top_logprobs = 0},
                             Sampling{.temperature = 0, .top_logprobs = max_top_logprobs}};
  std::vector<Row> rows;
  for (std::size_t row = 0; row < pages.size(); ++row)
    rows.push_back({tokens, 0, pages[row], &samplings[row]});
  const std::vector<SampledToken> sampled = Group(weights).run(rows).tokens;
  CHECK(sampled[0].logprob == 0);
  CHECK(sampled[1].logprob < 0);
  CHECK(sampled[1].top.empty());
  REQUIRE(sampled[2].top.size() == max_top_logprobs);
  CHECK(sampled[2].top[0] == TokenLogprob{sampled[0].token, sampled[1].logprob});
}

TEST_CASE("the seed decides the sample") {
  const Weights weights = load_weights(fixture("llama"));
  Group group(weights);
  const std::vector<Token> tokens{5, 6, 7};
  const auto pages = page_table(0);
  const Sampling sampling{.temperature = 2};
  std::set<Token> seen;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const std::array rows{Row{tokens, 0, pages, &sampling, seed}};
    const StepOutput output = group.run(rows);
    CHECK(group.run(rows) == output);
    seen.insert(output.tokens[0].token);
  }
  CHECK(seen.size() > 10);
}

TEST_CASE("random numbers are uniform, and independent across neighbouring seeds and positions") {
  constexpr int side = 8;
  constexpr int samples = 64000;
  for (const bool across_seeds : {false, true}) {
    std::array<int, side * side> cells{};
    for (int sample = 0; sample < 2 * samples; sample += 2) {
      const double first = across_seeds ? uniform_at(sample, 7) : uniform_at(0, sample);
      const double second = across_seeds ? uniform_at(sample + 1, 7) : uniform_at(0, sample + 1);
      ++cells.at(static_cast<int>(first * side) * side + static_cast<int>(second * side));
    }
    const double expected = double{samples} / cells.size();
    double chi_squared = 0;
    for (const int count : cells) chi_squared += (count - expected) * (count - expected) / expected;
    CHECK(chi_squared < 114);  // 63 degrees of freedom exceed it once in 10,000.
  }
}

TEST_CASE("rows beyond the limits are refused, and the runner goes on") {
  const Weights weights = load_weights(fixture("llama"));
  Group group(weights, {.limits = {.max_step_tokens = 4, .max_rows = 2, .max_context = 40}});
  const auto pages = page_table(0);
  const std::vector<Token> two{1, 2};
  const StepOutput before = group.run(two, 0, pages);
  const auto refuses = [&](const std::vector<Row>& rows, const char* message) {
    CHECK_THROWS_WITH_AS(group.run(rows), message, std::invalid_argument);
  };
  const Row row{two, 0, pages};
  refuses({row, row, row}, "the step has too many rows");
  refuses({{std::array{1, 2, 3}, 0, pages}, row}, "the step has too many tokens");
  refuses({{{}, 0, pages}}, "a row has no tokens");
  refuses({{two, 39, pages}}, "a row goes past the context length");
  refuses({{std::array{512}, 0, pages}}, "a row has a token outside the vocabulary");
  refuses({{std::array{-1}, 0, pages}}, "a row has a token outside the vocabulary");
  refuses({{two, 31, std::array{0}}}, "a row has too few pages");
  refuses({{two, 0, std::array{pool_pages}}}, "a row has a page outside the pool");
  CHECK(group.run(two, 0, pages) == before);
}

TEST_CASE("the memory plan covers the activations and the logits") {
  const Spec spec = read_spec(fixture("llama"));
  const std::size_t small =
      runner_bytes(spec, {}, {.max_step_tokens = 100, .max_rows = 8, .max_context = 64}).working;
  const std::size_t large =
      runner_bytes(spec, {}, {.max_step_tokens = 200, .max_rows = 8, .max_context = 64}).working;
  // For each token: three of the hidden size, two of the queries', two of the keys' and one of the MLP's.
  const std::size_t per_token = sizeof(float) * (3 * 64 + 2 * 128 + 2 * 64 + 96);
  CHECK(large - small >= 100 * per_token);
  CHECK(small >= 100 * per_token + sizeof(float) * 8 * 512);
}

}  // namespace
}  // namespace baton::model::testing
