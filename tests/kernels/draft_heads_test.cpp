// Whole rounds of a draft head on each device.
#include <numeric>

#include "model/config/read_spec.hpp"
#include "model/forward/runner.hpp"
#include "model/sampling/logits_processor.hpp"
#include "model/spec/descriptor.hpp"
#include "tests/kernels/devices.hpp"
#include "tests/model/head_fixtures.hpp"

namespace baton::model::testing {
namespace {

using kernels::Device;
using kernels::Dtype;
using namespace kernels::testing;

// One sequence, of at most 64 tokens.
class Drafter {
 public:
  Drafter(Device& device, const Weights& weights, Dtype kv, int max_graph_rows = 0)
      : cache_(device, cache_layout(weights.spec(), kv), {},
               2 + cache_layout(weights.spec(), kv).state_pages),
        runner_(device, nullptr, weights, cache_, {}, {64, 8, 64, max_graph_rows, 48, 8}),
        state_(cache_.layout().state_pages) {
    std::iota(state_.begin(), state_.end(), 2);
  }

  Token step(std::span<const Token> tokens, int first_position, const LogitChanges* changes = nullptr) {
    const Row row{.tokens = tokens,
                  .first_position = first_position,
                  .pages = pages_,
                  .sampling = &greedy_,
                  .state = state_,
                  .changes = changes};
    return runner_.run({&row, 1}).front().token;
  }

  // The logits of each round, each followed by its confidence.
  std::vector<float> guess(std::span<const Token> tokens, int first_position) {
    std::vector<float> all;
    for (std::size_t count = 1; count <= tokens.size(); ++count) {
      const HeadQuery query{0, tokens.first(count), first_position, pages_, state_, &greedy_};
      std::vector<float> logits;
      const HeadGuess guessed = runner_.guess_with_head({&query, 1}, &logits).front();
      all = joined(std::move(all), logits);
      all.push_back(guessed.confidence);
    }
    return all;
  }

  // Three rounds after the text's first tokens.
  std::vector<float> guess_in(std::span<const Token> text, int position) {
    const LogitChanges forced{.offsets = {{text[position], 1000}}};
    step(text.first(position), 0, &forced);
    return guess(text.subspan(position, 3), position);
  }

 private:
  const Sampling greedy_{.temperature = 0};
  const std::vector<std::int32_t> pages_{1, 0};
  KvCache cache_;
  Runner runner_;
  std::vector<std::int32_t> state_;
};

TEST_CASE("with f32 KV, a draft head agrees with its reference") {
  for (const std::string name : {"deepseek_v32", "glm_moe_dsa", "qwen3_5", "deepseek_v4", "dspark"}) {
    CAPTURE(name);
    const HeadFixture fixture(name);
    const Weights weights = fixture.load();
    const int position = 2;
    std::vector<float> expected;
    for (int depth = 0; depth < 3; ++depth) {
      const std::span logits = fixture.golden_logits(position, depth);
      const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
      expected.insert(expected.end(), logits.begin(), logits.end());
      expected.push_back(fixture.golden_confidence(position, depth, best));
    }
    for_each_device([&](Device& device) {
      check_close(Drafter(device, weights, Dtype::f32).guess_in(fixture.text, position), expected, 2e-4);
    });
  }
}

// One layer of the model and one of its head. The window is shorter than the text, and every token takes all
// the experts, since rounding may change which of two is the better.
Weights small_model_with_head(const std::string& name) {
  const HeadFixture fixture(name);
  if (name == "deepseek_v4" || name == "dspark") {
    fixture.patch_config(R"({"compress_ratios": [0, 0], "sliding_window": 7, "dspark_target_layer_ids": [0],
                             "num_hash_layers": 0, "n_routed_experts": 3, "o_groups": 1})");
  }
  if (name == "glm_moe_dsa")
    fixture.patch_config(R"({"n_routed_experts": 3, "num_experts": null, "num_local_experts": null})");
  if (name == "qwen3_5_moe") fixture.patch_config(R"({"layer_types": ["full_attention"], "num_experts": 3})");
  fixture.patch_config(R"({"num_hidden_layers": 1, "num_attention_heads": 2})");
  Spec spec = with_draft_head(read_spec(fixture.path()), fixture.path());
  spec.norm_offset = 0;  // Random norms are about 1 already.
  return Weights(Descriptor(pack_dummy_weights(spec)).get());
}

TEST_CASE("with narrow activations, a draft head stays near the reference, and graphs store the same KV") {
  const std::vector<Token> text = random_tokens(15, 512, 1);
  for (const std::string name : {"glm_moe_dsa", "qwen3_5_moe", "deepseek_v4", "dspark"}) {
    CAPTURE(name);
    const Weights weights = small_model_with_head(name);
    const std::vector<float> expected = Drafter(reference_device(), weights, Dtype::bf16).guess_in(text, 12);
    CHECK(std::ranges::max(expected) > 2);
    const auto after_decoding = [&](Device& device, int max_graph_rows) {
      Drafter drafter(device, weights, Dtype::bf16, max_graph_rows);
      Token token = 5;
      for (int position = 0; position < 4; ++position) token = drafter.step({&token, 1}, position);
      return drafter.guess({&token, 1}, 4);
    };
    const auto check_on = [&](Device& device) {
      check_close(Drafter(device, weights, Dtype::bf16).guess_in(text, 12), expected, 0.04);
      if (device.has_graphs()) CHECK(after_decoding(device, 2) == after_decoding(device, 0));
    };
    for_each_device(check_on);
    for_each_bf16_device(check_on);
  }
}

}  // namespace
}  // namespace baton::model::testing
