// The configs of the families whose layers differ from each other: their spellings, overrides and refusals,
// and the releases' sizes.
#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cmath>

#include "model/config/read_spec.hpp"
#include "model/spec/descriptor.hpp"
#include "model/weights/checkpoint_fit.hpp"
#include "model/weights/weight_layout.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

constexpr std::size_t kibibyte = 1 << 10;
constexpr double mebibyte = 1 << 20;

// The root mean square of the logits' error against transformers', over enough positions to fill any window.
double golden_error(const std::filesystem::path& folder, const std::string& name,
                    const std::string& overrides = "{}", KvDtype kv_dtype = KvDtype::f32) {
  const Weights weights(Descriptor(pack_weights(folder, read_spec(folder, overrides))).get());
  const Golden golden = read_golden(name);
  const std::vector<float> logits =
      Group(weights, {.kv_dtype = kv_dtype}).all_logits(std::span(golden.tokens).first(70));
  double squares = 0;
  for (std::size_t index = 0; index < logits.size(); ++index)
    squares += std::pow(logits[index] - golden.logits[index], 2);
  return std::sqrt(squares / static_cast<double>(logits.size()));
}

Spec release(const std::string& name, const std::string& overrides = "{}") {
  return read_spec(fixture("../../config/shapes/" + name), overrides);
}

TEST_CASE("the releases' spellings of a config mean the same as transformers'") {
  const std::vector<std::array<std::string, 2>> cases{
      {"qwen3_5",
       R"({"text_config": {"layer_types": null, "full_attention_interval": 4, "attn_output_gate": true,
                      "mlp_only_layers": [], "output_gate_type": "swish", "partial_rotary_factor": null}})"},
      {"gpt_oss", R"({"layer_types": null, "rope_parameters": null, "rope_theta": 10000, "rope_scaling":
                      {"rope_type": "yarn", "factor": 16, "original_max_position_embeddings": 256, "truncate": false}})"},
      {"glm_moe_dsa", R"({"indexer_types": null, "index_topk_pattern": "FSFS", "mlp_layer_types": null,
                          "layer_types": null, "indexer_rope_interleave": true, "head_dim": 192})"},
      {"glm_moe_dsa", R"({"indexer_types": null, "index_topk_freq": 2, "index_skip_topk_offset": 1})"},
      {"gemma4",
       R"({"text_config": {"per_layer_config": null, "global_head_dim": 32, "num_global_key_value_heads": 2,
                     "use_bidirectional_attention": "vision", "rope_parameters": null}})"},
      {"gemma4_small",
       R"({"per_layer_config": null, "global_head_dim": 32, "num_global_key_value_heads": 4})"}};
  for (const auto& each : cases) {
    CAPTURE(each[1]);
    const FixtureCopy folder(each[0]);
    folder.patch_config(each[1]);
    CHECK(golden_error(folder.path(), each[0]) < 2e-5);
  }
}

TEST_CASE("what a family's code lacks is refused by its key") {
  const std::vector<std::array<std::string, 3>> cases{
      {"qwen3_5", R"({"text_config": {"attn_output_gate": false}})", "text_config.attn_output_gate"},
      {"qwen3_5", R"({"text_config": {"output_gate_type": "sigmoid"}})", "output_gate_type"},
      {"qwen3_5", R"({"text_config": {"linear_num_key_heads": 3}})", "linear_num_key_heads"},
      {"qwen3_5", R"({"text_config": {"linear_key_head_dim": 512}})", "linear_key_head_dim"},
      {"qwen3_5", R"({"text_config": {"layer_types": ["full_attention"]}})", "layer_types"},
      {"qwen3_5", R"({"text_config": {"hidden_act": "gelu"}})", "hidden_act"},
      {"qwen3_5", R"({"text_config": 5})", "text_config"},
      {"qwen3_5_moe", R"({"mlp_only_layers": [1]})", "mlp_only_layers"},
      {"qwen3_5_moe", R"({"rope_parameters": {"rope_type": "longrope"}})", "rope_type"},
      {"qwen3_5_moe", R"({"rope_parameters": {"partial_rotary_factor": 0.1}})", "partial_rotary_factor"},
      {"gpt_oss", R"({"layer_types": ["chunked_attention", "a", "b", "c"]})", "layer_types"},
      {"gpt_oss", R"({"sliding_window": 0})", "sliding_window"},
      {"glm_moe_dsa", R"({"indexer_types": ["shared", "full", "full", "full"]})", "indexer_types"},
      {"glm_moe_dsa", R"({"indexer_types": null, "index_topk_pattern": "FS"})", "index_topk_pattern"},
      {"glm_moe_dsa", R"({"indexer_rope_interleave": false})", "indexer_rope_interleave"},
      {"glm_moe_dsa", R"({"q_lora_rank": null})", "q_lora_rank"},
      {"deepseek_v32", R"({"index_topk_freq": 4})", "index_topk_freq"},
      {"gemma4", R"({"text_config": {"use_bidirectional_attention": "all"}})", "use_bidirectional_attention"},
      {"gemma4", R"({"text_config": {"per_layer_config": {"1": {"head_dim": 16}}}})", "per_layer_config"},
      {"gemma4", R"({"text_config": {"per_layer_config": {"0": {"sliding_window": 8}}}})",
       "per_layer_config"},
      {"gemma4", R"({"text_config": {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}})",
       "partial_rotary_factor"},
      {"gemma4", R"({"model_type": "gemma4_unified", "architectures": null})", "model_type"},
      {"gemma4_small", R"({"num_kv_shared_layers": 4})", "num_kv_shared_layers"},
      {"gemma4_small", R"({"vocab_size_per_layer_input": 100})", "vocab_size_per_layer_input"},
      {"gemma4_small", R"({"hidden_activation": "silu"})", "hidden_activation"}};
  for (const auto& each : cases) {
    CAPTURE(each[1]);
    const FixtureCopy folder(each[0]);
    folder.patch_config(each[1]);
    check_refused(folder, each[2]);
  }
}

TEST_CASE("a vision tower is skipped without a warning") {
  const Checkpoint checkpoint(fixture("qwen3_5"));
  REQUIRE(checkpoint.has("model.visual.pos_embed.weight"));
  std::vector<std::string> warnings;
  fit_to_checkpoint(read_spec(fixture("qwen3_5")), checkpoint, &warnings);
  CHECK(warnings.empty());
}

TEST_CASE("routers in f32 leave the other matrices in bf16") {
  const FixtureCopy folder("glm_moe_dsa");
  folder.randomize_weights(kernels::Dtype::f32);
  Tensors tensors = read_f32_tensors(folder.path() / "model.safetensors");
  for (auto& [name, tensor] : tensors) {
    if (name.ends_with("mlp.gate.weight") || name.ends_with("weights_proj.weight")) continue;
    tensor.dtype = kernels::Dtype::bf16;
    for (float& value : tensor.values)
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xffff0000);
  }
  write_tensors(folder.path() / "model.safetensors", tensors);
  const Weights mixed = load_weights(folder.path());
  for (auto& [name, tensor] : tensors) tensor.dtype = kernels::Dtype::f32;
  write_tensors(folder.path() / "model.safetensors", tensors);
  const Weights wide = load_weights(folder.path());

  CHECK(mixed.spec().weight_dtype == kernels::Dtype::bf16);
  CHECK(wide.spec().weight_dtype == kernels::Dtype::f32);
  const std::vector<Token> tokens = random_tokens(50, 512, 1);
  CHECK(Group(mixed).all_logits(tokens) == Group(wide).all_logits(tokens));
}

TEST_CASE("layers that share KV run for the tokens that sample or score, with the same bits") {
  const Weights weights = load_weights(fixture("gemma4_small"));
  const std::vector<Token> tokens = random_tokens(150, 512, 1);
  const std::vector<float> expected = Group(weights).all_logits(tokens);
  const std::span prompt(tokens);
  const std::array pages{page_table(0), page_table(1), page_table(2)};
  const Sampling sampling;
  for (const bool scores : {false, true}) {
    Group group(weights);
    group.run(std::array{Row{prompt.first(70), 0, pages[0]}});  // No token goes through those layers.
    std::array rows{Row{prompt.first(40), 0, pages[1]}, Row{prompt.subspan(70), 70, pages[0], &sampling},
                    Row{prompt.first(65), 0, pages[2], &sampling}};
    if (scores) rows[0].scoring = {prompt.subspan(1, 5), 1, 0};
    const std::vector<float> logits = group.run(rows).logits;
    CHECK(std::ranges::equal(std::span(logits).first(512), std::span(expected).last(512)));
    CHECK(std::ranges::equal(std::span(logits).last(512),
                             std::span(expected).subspan(std::size_t{64} * 512, 512)));
  }
}

TEST_CASE("a narrow cache stays near transformers") {
  for (const std::string name :
       {"qwen3_5", "gemma4_small"}) {  // With experts, a rounding can change a choice.
    CAPTURE(name);
    CHECK(golden_error(fixture(name), name, "{}", KvDtype::bf16) < 0.04);
    CHECK(golden_error(fixture(name), name, "{}", KvDtype::fp8) < 0.2);
  }
}

TEST_CASE("an override adds YaRN under any of its names, and stretches the context") {
  const FixtureCopy folder("qwen3_5_moe");
  folder.patch_config(R"({"max_position_embeddings": 256, "rope_parameters":
      {"rope_type": "default", "factor": null, "original_max_position_embeddings": null}})");
  CHECK(golden_error(folder.path(), "qwen3_5_moe") > 0.01);
  for (
      const std::string overrides :
      {R"({"rope_scaling": {"type": "yarn", "factor": 16}})",
       R"({"rope_parameters": {"rope_type": "yarn", "factor": 16, "original_max_position_embeddings": 256}})"}) {
    CHECK(golden_error(folder.path(), "qwen3_5_moe", overrides) < 2e-5);
    CHECK(read_spec(folder.path(), overrides).max_context == 4096);
  }

  const std::string yarn =
      R"({"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 262144})";
  CHECK(release("qwen3.5-27b", R"({"text_config": {"rope_parameters": )" + yarn + "}}").max_context ==
        1 << 20);
  const Spec flat = release("qwen3.5-27b", R"({"rope_scaling": )" + yarn + "}");
  CHECK(flat.max_context == 1 << 20);
  CHECK(flat.attention.rope.theta == 1e7);
  CHECK(release("gpt-oss-20b", R"({"rope_scaling": {"factor": 64}})").max_context == 262144);
  CHECK(release("gemma-4-31b", R"({"num_hidden_layers": 6})").layers == 6);
  CHECK_THROWS_WITH(release("glm-5", R"({"index_topk": 0})"),
                    doctest::Contains("config_overrides: index_topk"));
}

TEST_CASE("an override that would have no effect is refused") {
  for (const char* name : {"glm-5", "qwen3.5-27b"}) {
    CHECK_THROWS_WITH(release(name, R"({"rope_scalling": {"rope_type": "yarn", "factor": 4}})"),
                      doctest::Contains(R"("rope_scalling" is not in config.json)"));
    CHECK_THROWS_WITH(release(name, R"({"rope_scaling": {"factor": 4}})"),
                      doctest::Contains("without a rope_type"));
  }
  CHECK_THROWS_WITH(release("qwen3.5-27b", R"({"text_config": {"layers": 4}})"),
                    doctest::Contains(R"("layers")"));
  CHECK_THROWS_WITH(release("gemma-4-31b", R"({"rope_scaling": {"rope_type": "yarn", "factor": 4}})"),
                    doctest::Contains(R"(rope_parameters.rope_type is "yarn": put)"));
}

TEST_CASE("an override may add a key that text_config lacks") {
  const FixtureCopy folder("qwen3_5");
  folder.patch_config(R"({"text_config": {"rms_norm_eps": null}})");
  CHECK(read_spec(folder.path(), R"({"rms_norm_eps": 0.25})").norm_epsilon == 0.25);
}

TEST_CASE("the releases' shapes have their published numbers of parameters") {
  // In billions, without towers and draft layers.
  const std::vector<std::pair<std::string, double>> cases{{"qwen3.5-0.8b", 0.75},
                                                          {"qwen3.5-2b", 1.9},
                                                          {"qwen3.5-4b", 4.2},
                                                          {"qwen3.5-9b", 9},
                                                          {"qwen3.5-27b", 27},
                                                          {"qwen3.5-35b-a3b", 35},
                                                          {"qwen3.5-122b-a10b", 122},
                                                          {"qwen3.5-397b-a17b", 397},
                                                          {"gpt-oss-20b", 21},
                                                          {"gpt-oss-120b", 117},
                                                          {"glm-5", 744},
                                                          {"glm-5.2", 744},
                                                          {"deepseek-v3.2", 671},
                                                          {"gemma-4-31b", 31},
                                                          {"gemma-4-26b-a4b", 25.2},
                                                          {"gemma-4-e4b", 7.5},
                                                          {"gemma-4-e2b", 4.6}};
  for (const auto& each : cases) {
    CAPTURE(each.first);
    const Spec spec = release(each.first, R"({"quantization_config": null})");
    double parameters = 0;
    for (const WantedTensor& tensor : weight_layout(spec).tensors())
      parameters += static_cast<double>(tensor.elements());
    CHECK(parameters / 1e9 == doctest::Approx(each.second).epsilon(0.02));
  }
}

TEST_CASE("a token's KV counts only the layers that keep it, and a state's size is fixed") {
  const auto layout_of = [](const std::string& name) {
    return cache_layout(release(name), KvDtype::bf16, KvDtype::bf16);
  };
  const auto token_bytes = [&](const std::string& name) {
    return page_bytes(layout_of(name), {}) / layout_of(name).page_tokens;
  };
  CHECK(token_bytes("qwen3.5-27b") == 64 * kibibyte);
  CHECK(token_bytes("gpt-oss-120b") == 36 * kibibyte);
  CHECK(token_bytes("gemma-4-31b") == 80 * kibibyte);
  CHECK(token_bytes("glm-5") / kibibyte == 107);
  CHECK(token_bytes("glm-5.2") / kibibyte == 93);

  // The least that each needs, and then the convolution's inputs or one more block for each window.
  for (const auto& [name, least] : {std::pair{"qwen3.5-27b", 144.0},
                                    {"qwen3.5-35b-a3b", 60.0},
                                    {"gpt-oss-120b", 4.5},
                                    {"gemma-4-31b", 800.0}}) {
    const CacheLayout layout = layout_of(name);
    const double bytes = static_cast<double>(page_bytes(layout, {})) * layout.state_pages / mebibyte;
    CHECK(bytes >= least);
    CHECK(bytes <= 1.25 * least);
  }
}

}  // namespace
}  // namespace baton::model::testing
