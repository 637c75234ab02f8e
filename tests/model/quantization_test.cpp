// Models that are quantized as they are packed.
#include <doctest/doctest.h>

#include <cmath>

#include "model/config/read_spec.hpp"
#include "model/weights/weight_layout.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double errors = 0;
  double squares = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    errors += std::pow(actual[index] - expected[index], 2);
    squares += std::pow(expected[index], 2);
  }
  return std::sqrt(errors / squares);
}

// Of the median position, since rounding now and then changes a position's choice of experts.
double typical_error(std::span<const float> actual, std::span<const float> expected, std::size_t vocab_size) {
  std::vector<double> errors;
  for (std::size_t first = 0; first < expected.size(); first += vocab_size)
    errors.push_back(relative_error(actual.subspan(first, vocab_size), expected.subspan(first, vocab_size)));
  std::ranges::sort(errors);
  return errors[errors.size() / 2];
}

void check_quantized(const Weights& plain, const Weights& quantized, double most_error) {
  const std::vector<Token> tokens = random_tokens(40, plain.spec().vocab_size, 1);
  const std::vector<float> logits = Group(quantized).all_logits(tokens);
  // An f32 KV cache keeps the activations in f32.
  CHECK(relative_error(logits, Group(quantized, {.reference = true}).all_logits(tokens)) < 1e-4);
  CHECK(relative_error(logits, Group(plain).all_logits(tokens)) < most_error);

  for (const KvDtype kv_dtype : {KvDtype::f32, KvDtype::bf16}) {
    const std::vector<float> one_by_one = Group(quantized, {.kv_dtype = kv_dtype}).all_logits(tokens);
    // 8-bit activations add about as much error as 8-bit weights do.
    CHECK(typical_error(one_by_one, logits, plain.spec().vocab_size) < 0.06);
    for (const int tp : {2, 8}) {
      const StepOutput last =
          Group(quantized, {.tp = tp, .threads = 2, .kv_dtype = kv_dtype}).run(tokens, 0, page_table(0));
      CHECK(std::ranges::equal(last.logits, std::span(one_by_one).last(last.logits.size())));
    }
  }
}

TEST_CASE("int8 and int4 shrink every family, stay near its logits, and give the same bits on any ranks") {
  for (const std::string name :
       {"llama", "qwen2", "qwen3_moe", "deepseek_v3", "deepseek_v4_official", "deepseek_v4_quant"}) {
    CAPTURE(name);
    const Weights plain = load_weights(fixture(name));
    const Weights int8 = load_weights(fixture(name), Quantization::int8);
    const Weights int4 = load_weights(fixture(name), Quantization::int4);
    CHECK(int8.tensor_bytes().size() < plain.tensor_bytes().size());
    // Of a checkpoint that is already quantized, only the embedding and the head are left, and they keep 8
    // bits.
    CHECK((int4.tensor_bytes().size() < int8.tensor_bytes().size()) == !plain.spec().formats.has_any());
    // In int8 each matrix is off by half a percent, and now and then that changes a choice of experts. In
    // int4 it is off by 8%.
    check_quantized(plain, int8, plain.spec().has_experts() ? 0.2 : 0.04);
    check_quantized(plain, int4, plain.spec().has_experts() ? 0.6 : 0.4);
  }
}

TEST_CASE("int4 keeps 8 bits in the head and the value projections") {
  Spec spec = read_spec(fixture("qwen3"));
  spec.attention.head_dim = 32;  // So that every matrix comes in whole blocks.
  spec.quantization = Quantization::int4;
  const WeightLayout layout = weight_layout(spec);
  for (const MatrixSource& source : layout.matrix_sources) {
    const std::string& name = source.values.name;
    CAPTURE(name);
    const bool keeps_8_bits = name.ends_with("v_proj.weight") || !name.starts_with("model.layers.");
    CHECK(source.slot.type.dtype == (keeps_8_bits ? kernels::Dtype::int8 : kernels::Dtype::int4));
  }
}

TEST_CASE("quantized models have numerics of their own") {
  CHECK(numerics_suffix(load_weights(fixture("llama"), Quantization::int8).spec(), KvDtype::bf16) != "");
}

TEST_CASE("matrices that do not come in whole blocks keep their type") {
  const auto folder = fixture("llama_uneven");
  CHECK(std::ranges::equal(load_weights(folder, Quantization::int4).tensor_bytes(),
                           load_weights(folder).tensor_bytes()));
}

TEST_CASE("quantizing names a tensor that is not finite") {
  const FixtureCopy folder("llama");
  folder.randomize_weights(kernels::Dtype::f32);
  Tensors tensors = read_f32_tensors(folder.path() / "model.safetensors");
  tensors.at("model.layers.0.mlp.up_proj.weight").values[9] = NAN;
  write_tensors(folder.path() / "model.safetensors", tensors);
  CHECK_THROWS_WITH(load_weights(folder.path(), Quantization::int8),
                    doctest::Contains("model.layers.0.mlp.up_proj.weight"));
}

}  // namespace
}  // namespace baton::model::testing
