// Which tensors a draft head needs, and what happens if a checkpoint lacks them or has others.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "model/config/read_spec.hpp"
#include "model/weights/weight_layout.hpp"
#include "tests/model/group.hpp"
#include "tests/model/head_fixtures.hpp"
#include "tests/model/quantized_checkpoints.hpp"

namespace baton::model::testing {
namespace {

constexpr const char* one_mtp_layer = R"({"num_nextn_predict_layers": 1})";

Spec release_with_head(const std::string& shape, const std::string& keys) {
  const std::filesystem::path folder = fixture("../../config/shapes") / shape;
  return with_draft_head(read_spec(folder, keys), folder, keys);
}

std::size_t head_tensor_count(const Spec& spec) {
  return weight_layout(spec).tensors().size() - weight_layout(without_draft_head(spec)).tensors().size();
}

// The figures are those of the releases' indexes.
TEST_CASE("the heads' tensors add up to the releases'") {
  const WeightLayout first = weight_layout(release_with_head("deepseek-v4-flash", one_mtp_layer));
  CHECK(first.tensors().size() == 69'187);
  CHECK(first.checkpoint_bytes() == 159'609'485'896);

  nlohmann::json keys = nlohmann::json::parse(R"({"num_nextn_predict_layers": 1, "dspark_block_size": 5,
      "dspark_noise_token_id": 128799, "dspark_target_layer_ids": [40, 41, 42], "dspark_markov_rank": 256})");
  const Spec plain = release_with_head("deepseek-v4-flash", "{}");
  for (int layer = 0; layer < 46; ++layer) keys["compress_ratios"].push_back(plain.parts[layer].block_tokens);
  const WeightLayout later = weight_layout(release_with_head("deepseek-v4-flash", keys.dump()));
  CHECK(later.tensors().size() == 72'317);
  // The release has the Markov embedding and the confidence head in bf16, and the layout counts them as f32.
  CHECK(later.checkpoint_bytes() - std::uint64_t{2} * (129'280 * 256 + 4096 + 256) == 166'878'536'440);

  const char* in_bf16 = R"({"num_nextn_predict_layers": 1, "quantization_config": null})";
  CHECK(head_tensor_count(release_with_head("glm-5.2", in_bf16)) == 791);
  CHECK(head_tensor_count(release_with_head("qwen3.5-27b", R"({"mtp_num_hidden_layers": 1})")) == 15);
}

TEST_CASE("the loader wants each head's tensors, and no others") {
  for (const std::string name : head_names) {
    CAPTURE(name);
    const HeadFixture folder(name);
    std::vector<std::string> warnings;
    CHECK(head_tensor_count(folder.load(&warnings).spec()) ==
          read_f32_tensors(folder.path() / "head.safetensors").size());
    CHECK(warnings.empty());
  }
}

// The model must be packed as if it had never had a head.
void check_head_is_dropped(const HeadFixture& folder, const std::string& reason) {
  CAPTURE(reason);
  std::vector<std::string> warnings;
  const Weights weights = folder.load(&warnings);
  CHECK(!weights.spec().has_draft_head());
  CHECK(std::ranges::equal(weights.tensor_bytes(), load_weights(folder.path()).tensor_bytes()));
  REQUIRE(warnings.size() == (reason.empty() ? 0 : 1));
  if (reason.empty()) return;
  INFO(warnings[0]);
  CHECK(warnings[0].starts_with("the model's draft head is left out: "));
  CHECK(warnings[0].find(reason) != std::string::npos);
}

TEST_CASE("a head that is stripped, partial or broken is dropped") {
  for (const std::string name : head_names) {
    CAPTURE(name);
    const HeadFixture folder(name);
    const Tensors whole = read_f32_tensors(folder.path() / "head.safetensors");
    const std::string last = whole.rbegin()->first;
    const auto check_edit = [&](const std::string& reason, const std::function<void(Tensors&)>& edit) {
      Tensors head = whole;
      edit(head);
      write_tensors(folder.path() / "head.safetensors", head);
      check_head_is_dropped(folder, reason);
    };
    check_edit(last + " is missing", [&](Tensors& head) { head.erase(last); });
    check_edit(last + " has shape", [&](Tensors& head) { head[last].shape.push_back(1); });
    check_edit(last + " has a value that is not finite",
               [&](Tensors& head) { head[last].values.back() = NAN; });
    check_edit(last + " is \"F64\"", [&](Tensors& head) { head[last].raw_type = "F64"; });
    write_file(folder.path() / "model.safetensors.index.json",
               R"({"weight_map": {"a": "base.safetensors"}})");
    check_head_is_dropped(folder, "");
  }
}

TEST_CASE("a head whose keys baton cannot follow is dropped") {
  const std::vector<std::array<std::string, 3>> cases{
      {"deepseek_v3", "num_nextn_predict_layers", R"("one")"},
      {"qwen3_5_moe", "mtp_use_dedicated_embeddings", "true"},
      {"deepseek_v4", "compress_ratios", "[0, 4, 128, 4, 128, 4]"},
      {"dspark", "dspark_block_size", "1000"},
      {"dspark", "dspark_noise_token_id", "512"},
      {"dspark", "dspark_target_layer_ids", "[1, 3, 5]"},
      {"dspark", "dspark_target_layer_ids", "[3, 1, 4]"},
      {"dspark", "dspark_target_layer_ids", "7"}};
  for (const auto& [name, key, value] : cases) {
    const HeadFixture folder(name);
    folder.patch_config(nlohmann::json{{key, nlohmann::json::parse(value)}}.dump());
    check_head_is_dropped(folder, key);
  }
}

// The logits of the first guess, after 40 tokens.
std::vector<float> first_guess_logits(const Weights& weights, int tp = 1) {
  Group group(weights, {.tp = tp, .limits = {400, 400, 400, 0, 48, 8}});
  const std::vector<std::int32_t> pages = page_table(0);
  const Token token = group.run(random_tokens(40, 512, 1), 0, pages).tokens[0].token;
  const Sampling sampling;
  return group.guess(std::array{HeadQuery{0, {&token, 1}, 40, pages, {}, &sampling}}).logits;
}

TEST_CASE("in a quantized model, a head may be quantized too or not, but not in another format") {
  const HeadFixture folder("qwen3_5");
  const auto quantize = [&](const char* file, const Scheme& scheme) {
    Tensors tensors = read_f32_tensors(folder.path() / file);
    const auto scheme_of = [&](const std::string& module) {
      return module.find(".mlp.") != std::string::npos || module == "mtp.fc" ? std::optional(scheme)
                                                                             : std::nullopt;
    };
    write_tensors(folder.path() / file, quantize_checkpoint(tensors, scheme_of));
    return tensors;
  };
  folder.patch_config(R"({"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}})");
  const Scheme nvfp4{Scheme::nvfp4, 1, 16};
  quantize("base.safetensors", nvfp4);
  const Tensors dequantized = quantize("head.safetensors", nvfp4);
  const Weights quantized = folder.load();
  CHECK(quantized.spec().formats.of("mtp.fc").codes == Codes::nvfp4);
  const std::vector<float> logits = first_guess_logits(quantized);

  write_tensors(folder.path() / "head.safetensors", dequantized);
  const std::vector<float> expected = first_guess_logits(folder.load());
  CHECK(folder.load().spec().weight_dtype == load_weights(folder.path()).spec().weight_dtype);
  for (std::size_t token = 0; token < logits.size(); ++token)
    REQUIRE(std::abs(logits[token] - expected[token]) < 1e-4);

  quantize("head.safetensors", {.block_rows = 128, .block_columns = 128, .scale_name = "weight_scale_inv"});
  check_head_is_dropped(folder, "F8_E4M3");
}

TEST_CASE("a head runs on dummy weights, also as int4 and in DeepSeek-V4's formats") {
  const auto check_runs = [](const Spec& spec) {
    const Weights weights(Descriptor(pack_dummy_weights(spec)).get());
    const std::vector<float> logits = first_guess_logits(weights);
    CHECK(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }));
    CHECK(std::ranges::max(logits) > 1);
    CHECK(first_guess_logits(weights, 2) == logits);
  };
  for (const std::string name : head_names) {
    CAPTURE(name);
    const HeadFixture folder(name);
    Spec spec = read_spec(folder.path());
    spec.quantization = Quantization::int4;
    check_runs(with_draft_head(spec, folder.path()));
  }
  const std::filesystem::path quantized = fixture("deepseek_v4_quant");
  for (const char* keys : {"{}", R"({"dspark_block_size": 3, "dspark_noise_token_id": 9, "n_mtp_layers": 2,
                                     "dspark_target_layer_ids": [0, 1], "dspark_markov_rank": 32})"})
    check_runs(with_draft_head(read_spec(quantized, keys), quantized, keys));
}

}  // namespace
}  // namespace baton::model::testing
