// A NaN stays in its row, and every rank knows of it.
#include <doctest/doctest.h>

#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

std::vector<int> overflowed_rows_on(Group& group, int rank) {
  const std::span<const int> rows = group.runner(rank).overflowed_rows();
  return {rows.begin(), rows.end()};
}

TEST_CASE("a row that reads a NaN changes no other row, in its step or the next") {
  const Sampling greedy{.temperature = 0, .top_logprobs = 3};
  const std::vector<std::int32_t> unwritten = page_table(1);
  const std::vector<std::int32_t> pages = page_table(0);
  for (const std::string name : {"llama", "qwen3", "qwen3_moe", "deepseek_v3", "deepseek_v4_official"}) {
    CAPTURE(name);
    const Weights weights = load_weights(fixture(name));
    const std::vector<Token> tokens = random_tokens(9, weights.spec().vocab_size, 1);
    const Row clean{tokens, 0, pages, &greedy};
    const StepOutput expected = Group(weights).run({&clean, 1});
    Group group(weights, {.tp = 2});
    CHECK(group.run(std::array{Row{tokens, 40, unwritten}, clean}) == expected);
    for (const int rank : {0, 1}) CHECK(overflowed_rows_on(group, rank) == std::vector{0});
    CHECK(group.run({&clean, 1}) == expected);
    CHECK(overflowed_rows_on(group, 0).empty());
  }
}

TEST_CASE("every rank learns of an overflow in the last layer's KV of one rank") {
  const FixtureCopy copy("llama");
  Tensors tensors = read_f32_tensors(copy.path() / "model.safetensors");
  tensors.at("model.layers.2.self_attn.v_proj.weight").values.back() = 3e38F;
  write_tensors(copy.path() / "model.safetensors", tensors);
  const Weights weights = load_weights(copy.path());
  Group group(weights, {.tp = 2});
  const std::vector<Token> tokens{5, 6, 7};
  const std::vector<std::int32_t> pages = page_table(0);
  group.run(std::array{Row{tokens, 0, pages}});
  for (const int rank : {0, 1}) CHECK(overflowed_rows_on(group, rank) == std::vector{0});
}

}  // namespace
}  // namespace baton::model::testing
