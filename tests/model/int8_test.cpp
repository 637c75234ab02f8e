// Models that are quantized as they are packed.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double errors = 0;
  double squares = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    errors += std::pow(actual[index] - expected[index], 2);
    squares += std::pow(expected[index], 2);
  }
  return std::sqrt(errors / squares);
}

TEST_CASE("int8 shrinks every family, stays near its logits, and gives the same bits on any ranks") {
  for (const std::string name :
       {"llama", "qwen2", "qwen3_moe", "deepseek_v3", "deepseek_v4_official", "deepseek_v4_quant"}) {
    CAPTURE(name);
    const Weights plain = load_weights(fixture(name));
    const Weights quantized = load_weights(fixture(name), true);
    CHECK(quantized.tensor_bytes().size() < plain.tensor_bytes().size());

    const std::vector<Token> tokens = random_tokens(40, plain.spec().vocab_size, 1);
    const std::vector<float> logits = Group(quantized).all_logits(tokens);
    CHECK(relative_error(logits, Group(quantized, {.reference = true}).all_logits(tokens)) < 1e-3);
    // Each matrix is off by half a percent, and now and then that changes a choice of experts.
    CHECK(relative_error(logits, Group(plain).all_logits(tokens)) <
          (plain.spec().moe.layers.any() ? 0.2 : 0.04));
    for (const int tp : {2, 8}) {
      const StepOutput last = Group(quantized, {.tp = tp, .threads = 2}).run(tokens, 0, page_table(0));
      CHECK(std::ranges::equal(last.logits, std::span(logits).last(last.logits.size())));
    }
  }
}

TEST_CASE("matrices that do not come in whole blocks keep their type") {
  const auto folder = fixture("llama_uneven");
  CHECK(std::ranges::equal(load_weights(folder, true).tensor_bytes(), load_weights(folder).tensor_bytes()));
}

TEST_CASE("int8 names a tensor that is not finite") {
  const FixtureCopy folder("llama");
  folder.randomize_weights(kernels::Dtype::f32);
  Tensors tensors = read_f32_tensors(folder.path() / "model.safetensors");
  tensors.at("model.layers.0.mlp.up_proj.weight").values[9] = NAN;
  write_tensors(folder.path() / "model.safetensors", tensors);
  CHECK_THROWS_WITH(load_weights(folder.path(), true),
                    doctest::Contains("model.layers.0.mlp.up_proj.weight"));
}

}  // namespace
}  // namespace baton::model::testing
