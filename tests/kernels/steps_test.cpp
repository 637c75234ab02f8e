// Whole steps of a model on each device.
#include <map>
#include <numeric>
#include <thread>

#include "kernels/gpu.hpp"
#include "model/config/read_spec.hpp"
#include "model/forward/runner.hpp"
#include "model/sampling/logits_processor.hpp"
#include "model/spec/descriptor.hpp"
#include "tests/kernels/devices.hpp"
#include "tests/model/checkpoints.hpp"

namespace baton::model::testing {
namespace {

using kernels::Device;
using kernels::Dtype;
using namespace kernels::testing;

const Sampling greedy{.temperature = 0, .top_logprobs = 1};
const std::vector<std::int32_t> pages{9, 2, 5, 0, 7, 1, 10, 3, 8, 4, 6};

// There is space for the state of two sequences after the pages.
struct Engine {
  Engine(Device& device, const Weights& weights, Dtype kv_dtype, int max_graph_rows = 0)
      : cache(device, cache_layout(weights.spec(), kv_dtype), {},
              13 + 2 * cache_layout(weights.spec(), kv_dtype).state_pages),
        runner(device, nullptr, weights, cache, {}, {400, 16, 400, max_graph_rows, 48, 16}),
        states(std::size_t{2} * cache.layout().state_pages) {
    std::iota(states.begin(), states.end(), 13);
  }

  std::span<const std::int32_t> state(std::size_t sequence) const {
    return std::span(states).subspan(sequence * states.size() / 2, states.size() / 2);
  }

  // After the first `prompt` tokens, and after each further one.
  std::vector<float> logits(std::span<const Token> tokens, int prompt) {
    std::vector<float> all;
    for (int first = 0, count = prompt; first < std::ssize(tokens); first += std::exchange(count, 1)) {
      std::vector<float> step;
      runner.run(std::array{Row{tokens.subspan(first, count), first, pages, &greedy, 0, state(0)}}, &step);
      all = joined(std::move(all), step);
    }
    return all;
  }

  KvCache cache;
  Runner runner;
  std::vector<std::int32_t> states;
};

TEST_CASE("with f32 KV, logits agree with transformers") {
  for (const std::string name :
       {"llama", "qwen2", "qwen3", "qwen3_moe", "deepseek_v3", "deepseek_v4_official", "qwen3_5_moe",
        "gpt_oss", "glm_moe_dsa", "deepseek_v32", "gemma4", "gemma4_small"}) {
    CAPTURE(name);
    const Weights weights = load_weights(fixture(name));
    const Golden golden = read_golden(name);
    const std::ptrdiff_t compared = std::ptrdiff_t{4} * weights.spec().vocab_size;
    const int prompt = 67;  // From the next token on, DeepSeek-V4's indexer has a choice.
    const auto first = golden.logits.begin() + std::ptrdiff_t{prompt - 1} * weights.spec().vocab_size;
    for_each_device([&](Device& device) {
      const auto logits =
          Engine(device, weights, Dtype::f32).logits(std::span(golden.tokens).first(prompt + 3), prompt);
      for (std::ptrdiff_t index = 0; index < compared; ++index)
        REQUIRE(std::abs(logits.at(index) - first[index]) < 2e-4);
    });
  }
}

TEST_CASE("a prompt's scores agree with transformers") {
  for (const std::string name : {"llama", "deepseek_v4_official"}) {
    CAPTURE(name);
    const Weights weights = load_weights(fixture(name));
    const Golden golden = read_golden(name);
    const std::span prompt = std::span(golden.tokens).first(12);
    const std::size_t vocab_size = weights.spec().vocab_size;
    std::vector<float> expected;
    for (std::size_t position = 2; position < prompt.size(); ++position) {
      const std::span logits = std::span(golden.logits).subspan((position - 1) * vocab_size, vocab_size);
      double total = 0;
      for (const float logit : logits) total += std::exp(logit);
      expected.push_back(static_cast<float>(logits[prompt[position]] - std::log(total)));
    }
    for_each_device([&](Device& device) {
      Engine engine(device, weights, Dtype::f32);
      const Row row{
          .tokens = prompt, .pages = pages, .state = engine.state(0), .scoring = {prompt.subspan(2), 2}};
      std::vector<float> scores;
      for (const SampledToken& scored : engine.runner.run({&row, 1})) scores.push_back(scored.logprob);
      check_close(scores, expected, 2e-4);
    });
  }
}

Spec wide_heads(Dtype weights) {
  Spec spec = read_spec(fixture("qwen2"));
  spec.layers = 2;
  spec.heads = 4;
  spec.attention.kv_heads = 2;
  spec.attention.head_dim = 64;
  spec.weight_dtype = weights;
  return spec;
}

// A fixture's first two layers, which between them have each of its mixers.
Spec two_layers_of(const std::string& name) {
  Spec spec = read_spec(fixture(name));
  spec.layers = spec.heads = 2;
  spec.attention.kv_heads = spec.sliding.kv_heads = 1;
  spec.weight_dtype = Dtype::bf16;
  // Rounding may change which of two experts is the better, so every token takes them all.
  spec.moe.rule.experts = spec.moe.rule.picks;
  return spec;
}

// With the heads of the released models, for which a GPU has its own kernels.
std::map<std::string, Spec> with_released_heads() {
  std::map<std::string, Spec> specs;
  for (const char* name : {"qwen3_5_moe", "gpt_oss", "glm_moe_dsa", "gemma4"})
    specs[name] = two_layers_of(name);
  specs["qwen3_5_moe"].attention.head_dim = 256;
  specs["qwen3_5_moe"].delta_net = {1, 1, 128, 128, 4};
  specs["qwen3_5_moe"].norm_offset = 0;  // Random norms are about 1 already. Twice that doubles the logits.
  specs["gpt_oss"].attention.head_dim = specs["gpt_oss"].sliding.head_dim = 64;
  specs["gemma4"].attention.head_dim = 512;
  specs["gemma4"].sliding.head_dim = 256;
  specs["gemma4"].gqa.scales_scores =
      true;  // Random queries and keys this wide would give scores of over 50.
  specs["gpt_oss"].sliding.window = specs["gemma4"].sliding.window = 20;
  return specs;
}

void check_narrow_logits(const Spec& spec, Dtype kv) {
  const std::vector<Token> tokens = random_tokens(40, 512, 1);
  const Weights weights(Descriptor(pack_dummy_weights(spec)).get());
  const std::vector<float> expected = Engine(reference_device(), weights, kv).logits(tokens, 37);
  CHECK(*std::max_element(expected.begin(), expected.end()) > 2);
  // The logits have a spread of 1, and each layer rounds about ten times to 8 bits. A delta net's output is a
  // product of five projections of the same rounded input, where attention's is linear in its values. In bf16
  // its error is 2.5 times as large, on a CPU and on a GPU alike.
  const double tolerance = spec.has(Mixer::delta_net) ? 0.1 : 0.04;
  const auto check_on = [&](Device& device) {
    check_close(Engine(device, weights, kv).logits(tokens, 37), expected, tolerance);
  };
  for_each_device(check_on);
  for_each_bf16_device(check_on);
}

TEST_CASE("with narrow weights and KV, logits stay near the reference's") {
  check_narrow_logits(wide_heads(Dtype::bf16), Dtype::bf16);
  check_narrow_logits(wide_heads(Dtype::f16), Dtype::fp8);
  for (const auto& family : with_released_heads()) {
    CAPTURE(family.first);
    check_narrow_logits(family.second, Dtype::bf16);
  }
}

std::vector<SampledToken> wait_for_oldest(Runner& runner) {
  for (;; std::this_thread::yield()) {
    if (auto sampled = runner.try_finish()) return *sampled;
  }
}

// Packed weights, experts by token id, and an indexer that chooses from its second key on.
Spec small_deepseek_v4() {
  Spec spec = read_spec(fixture("deepseek_v4_quant"));
  spec.layers = 2;
  spec.hidden_size = spec.attention.head_dim = spec.mla.q_lora_rank = spec.compressed.output_rank = 32;
  spec.indexer.dim = spec.moe.width = spec.moe.shared_width = 32;
  spec.attention.rope.channels = spec.indexer.heads = spec.heads = spec.compressed.window = 4;
  spec.indexer.top_k = 1;
  return spec;
}

void check_graphs(const Spec& spec, int steps) {
  const Weights weights(Descriptor(pack_dummy_weights(spec)).get());
  const Sampling sampled{.temperature = 1, .top_logprobs = 2};
  const std::vector<std::int32_t> other_pages{12, 11};
  LogitChanges only_seven{.allowed = TokenSet(spec.vocab_size)};
  only_seven.allowed->add(7);
  const auto is_processed = [](int position) { return position % 2 == 1; };
  // The two sequences swap rows at every step.
  const auto rows_at = [&](const Engine& engine, int position, const std::array<Token, 2>& tokens) {
    std::array rows{Row{{}, position, pages, &sampled, 1, engine.state(0)},
                    Row{{}, position, other_pages, &sampled, 2, engine.state(1)}};
    std::swap(rows[0], rows[position % 2]);
    rows[0].tokens = {&tokens[1], 1};
    rows[1].tokens = {&tokens[0], 1};
    if (is_processed(position)) rows[1].changes = &only_seven;
    return rows;
  };
  for_each_device([&](Device& shared) {
    // A GPU keeps its graphs, which point into the runner that made them.
    const std::unique_ptr<Device> own = is_gpu(shared) ? kernels::make_cuda_device(0) : nullptr;
    Device& device = own ? *own : shared;
    Engine plain(device, weights, Dtype::bf16);
    Engine queued(device, weights, Dtype::bf16, 2);
    std::array<Token, 2> tokens{5, 6};
    queued.runner.start(rows_at(queued, 0, tokens));
    for (int position = 0; position < steps; ++position) {
      const std::vector<SampledToken> expected = plain.runner.run(rows_at(plain, position, tokens));
      tokens = {expected[0].token, expected[1].token};
      if (is_processed(position)) CHECK(tokens[1] == 7);
      queued.runner.start(rows_at(queued, position + 1, {pending_token(0), pending_token(1)}));
      CHECK_FALSE(queued.runner.can_queue_step());
      CHECK(wait_for_oldest(queued.runner) == expected);
    }
    device.synchronize();
  });
}

TEST_CASE("steps that queue behind each other as graphs sample what they sample one at a time") {
  check_graphs(wide_heads(Dtype::bf16), 6);
  check_graphs(small_deepseek_v4(), 9);
  for (auto family : with_released_heads()) {
    CAPTURE(family.first);
    family.second.indexer.top_k = 2;
    check_graphs(family.second, 4);
  }
}

// A sequence of known tokens, whose drafts are right up to a point.
struct Drafted {
  std::vector<Token> tokens;
  std::vector<std::int32_t> own_pages;
  int position = 0;
  std::vector<SampledToken> sampled;
  std::vector<Token> guessed;

  Row next_row(std::span<const std::int32_t> state, int right, int wrong) {
    static const Sampling sampling{.top_logprobs = 2};
    const int count = std::min(1 + right + wrong, kernels::page_tokens - position % kernels::page_tokens);
    guessed.assign(tokens.begin() + position, tokens.begin() + position + count);
    for (int index = std::max(1 + right, 1); index < count; ++index) guessed[index] ^= 1;
    return {.tokens = guessed,
            .first_position = position,
            .pages = own_pages,
            .sampling = &sampling,
            .seed = 3,
            .state = state,
            .drafts = count - 1};
  }
};

// Two sequences start at position 27 or so, and cross the edge of a page. Each pair is a row's right and
// wrong drafts.
std::array<std::vector<SampledToken>, 2> decode_with_drafts(Engine& engine,
                                                            std::span<const std::array<int, 2>> drafts,
                                                            std::size_t tokens) {
  std::array sequences{Drafted{random_tokens(64, 512, 1), pages, 27},
                       Drafted{random_tokens(64, 512, 2), {12, 11}, 26}};
  for (int index = 0; index < 2; ++index) {
    const Drafted& each = sequences[index];
    engine.runner.run(std::array{Row{std::span(each.tokens).first(each.position), 0, each.own_pages, nullptr,
                                     0, engine.state(index)}});
  }
  for (std::size_t turn = 0; std::min(sequences[0].sampled.size(), sequences[1].sampled.size()) < tokens;) {
    std::vector<Row> rows;
    std::vector<int> kept;
    for (int index = 0; index < 2; ++index) {
      const auto [right, wrong] = drafts[turn++ % drafts.size()];
      rows.push_back(sequences[index].next_row(engine.state(index), right, wrong));
      kept.push_back(std::clamp(1 + right, 0, 1 + rows.back().drafts));
      if (rows.back().drafts == 0) kept.back() = 1;
    }
    const std::vector<SampledToken> sampled = engine.runner.run(rows);
    if (sampled.size() > rows.size()) {
      CHECK_FALSE(engine.runner.can_queue_step());
      engine.runner.keep(kept);
    }
    for (int index = 0; index < 2; ++index) {
      const auto first = sampled.begin() + std::ptrdiff_t{index} * (1 + rows[0].drafts);
      sequences[index].sampled.insert(sequences[index].sampled.end(), first, first + kept[index]);
      sequences[index].position += kept[index];
    }
  }
  for (Drafted& each : sequences) each.sampled.resize(tokens);
  return {sequences[0].sampled, sequences[1].sampled};
}

TEST_CASE("a step with drafts, as a graph or not, samples what steps of one token sample") {
  std::map<std::string, Spec> specs = with_released_heads();
  specs["qwen2"] = wide_heads(Dtype::bf16);
  specs["deepseek_v4"] = small_deepseek_v4();
  specs["glm_moe_dsa"].indexer.top_k = 2;
  // With -1 right drafts, the row is thrown away whole.
  const std::vector<std::array<int, 2>> drafts{{1, 2}, {0, 0}, {-1, 3}, {3, 1}, {2, 0}, {0, 2}, {4, 1}};
  for (const auto& family : specs) {
    CAPTURE(family.first);
    const Weights weights(Descriptor(pack_dummy_weights(family.second)).get());
    for_each_device([&](Device& device) {
      Engine plain(device, weights, Dtype::bf16);
      const auto expected = decode_with_drafts(plain, std::vector<std::array<int, 2>>(1), 10);
      for (const int max_graph_rows : {0, 8}) {
        Engine drafting(device, weights, Dtype::bf16, max_graph_rows);
        CHECK(decode_with_drafts(drafting, drafts, 10) == expected);
        device.synchronize();  // The last keep() is still queued, and uses the engine's memory.
      }
    });
  }
}

}  // namespace
}  // namespace baton::model::testing
