// With experts, latent rows and state too, a token's logits depend on its prefix alone.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <functional>

#include "model/config/read_spec.hpp"
#include "model/spec/descriptor.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

constexpr int sparse_vocab_size = 512;
// On and off the edges of short blocks, of long blocks and the window, and of a page.
constexpr std::array edges{1, 3, 4, 5, 127, 128, 129, 255, 256, 257};
constexpr int length = 262;

struct Case {
  Case(Weights packed, KvDtype dtype)
      : weights(std::move(packed)),
        kv_dtype(dtype),
        logits(Group(weights, {.kv_dtype = dtype}).all_logits(tokens)) {}

  Group group(int tp, int threads = 1) const {
    return Group(weights, {.tp = tp, .threads = threads, .kv_dtype = kv_dtype});
  }

  void check_at(const StepOutput& output, int position, int row = 0) const {
    CAPTURE(position);
    const auto actual =
        std::span(output.logits).subspan(std::size_t{sparse_vocab_size} * row, sparse_vocab_size);
    CHECK(std::ranges::equal(
        actual, std::span(logits).subspan(std::size_t{sparse_vocab_size} * position, sparse_vocab_size)));
  }

  void run(Group& group, int first, int end, int sequence) const {
    check_at(group.run(std::span(tokens).subspan(first, end - first), first, page_table(sequence)), end - 1);
  }

  Weights weights;
  KvDtype kv_dtype;
  std::vector<Token> tokens = random_tokens(length, sparse_vocab_size, 1);
  std::vector<float> logits;  // One token at a time, on one rank.
};

Weights random_weights(const std::string& name, const std::string& patch) {
  const FixtureCopy folder(name);
  folder.patch_config(patch);
  return Weights(Descriptor(pack_dummy_weights(read_spec(folder.path()))).get());
}

const std::vector<Case>& cases() {
  static const std::vector<Case> all = [] {
    std::vector<Case> made;
    made.emplace_back(load_weights(fixture("qwen3_moe")), KvDtype::f32);
    made.emplace_back(load_weights(fixture("deepseek_v3")), KvDtype::fp8);
    made.emplace_back(load_weights(fixture("deepseek_v4_official")), KvDtype::bf16);
    made.emplace_back(load_weights(fixture("deepseek_v4_quant")), KvDtype::fp8);
    // Slices that are uneven or empty, and sizes that need padding.
    made.emplace_back(random_weights("deepseek_v3",
                                     R"({"num_attention_heads": 3, "q_lora_rank": null, "n_routed_experts": 6,
        "n_group": 3, "n_shared_experts": 3, "hidden_size": 72, "qk_nope_head_dim": 20})"),
                      KvDtype::bf16);
    made.emplace_back(
        random_weights("deepseek_v4_official", R"({"num_hidden_layers": 2, "compress_ratios": [4, 128],
        "num_attention_heads": 9, "o_groups": 3, "head_dim": 40, "hidden_size": 72, "hc_mult": 2, "sliding_window": 50,
        "n_routed_experts": 5, "n_shared_experts": 0, "index_n_heads": 7, "index_head_dim": 24})"),
        KvDtype::f32);
    made.emplace_back(load_weights(fixture("qwen3_5")), KvDtype::fp8);
    made.emplace_back(load_weights(fixture("qwen3_5_moe")), KvDtype::bf16);
    made.emplace_back(load_weights(fixture("gpt_oss")), KvDtype::bf16);
    made.emplace_back(load_weights(fixture("glm_moe_dsa")), KvDtype::fp8);
    made.emplace_back(load_weights(fixture("gemma4")), KvDtype::f32);
    made.emplace_back(load_weights(fixture("gemma4_small")), KvDtype::fp8);
    // A window that is longer than a span of keys, and heads that ranks share unevenly.
    made.emplace_back(random_weights("gpt_oss", R"({"num_hidden_layers": 2, "sliding_window": 129,
        "num_attention_heads": 9, "num_key_value_heads": 3, "quantization_config": null})"),
                      KvDtype::bf16);
    // No layer has pages of KV.
    made.emplace_back(
        random_weights("qwen3_5_moe", R"({"num_hidden_layers": 1, "linear_conv_kernel_dim": 2})"),
        KvDtype::bf16);
    return made;
  }();
  return all;
}

void for_each_case(const std::function<void(const Case&)>& check) {
  for (std::size_t index = 0; index < cases().size(); ++index) {
    CAPTURE(index);
    check(cases()[index]);
  }
}

TEST_CASE("sparse models give the same bits for any chunking, threads and TP size") {
  for_each_case([](const Case& each) {
    for (const auto& [chunk, tp] : {std::pair{7, 1}, {64, 2}, {128, 4}, {129, 8}, {length, 1}}) {
      Group group = each.group(tp, tp == 1 ? 3 : 1);
      for (int first = 0; first < length; first += chunk)
        each.run(group, first, std::min(first + chunk, length), 1);
    }
  });
}

TEST_CASE("sparse models give a row the same bits among others") {
  for_each_case([](const Case& each) {
    const Sampling sampling;
    const std::array chunks{1, 43, 1, 6};
    const std::array pages{page_table(0), page_table(1), page_table(2), page_table(3)};
    Group group = each.group(2);
    for (int step = 0; step < 4; ++step) {
      std::vector<Row> rows;
      for (std::size_t row = 0; row < chunks.size(); ++row) {
        const int first = step * chunks[row];
        rows.push_back({std::span(each.tokens).subspan(first, chunks[row]), first, pages[row], &sampling});
      }
      const StepOutput output = group.run(rows);
      for (int row = 0; row < std::ssize(chunks); ++row)
        each.check_at(output, (step + 1) * chunks[row] - 1, row);
    }
  });
}

TEST_CASE("sparse models give the same bits after a hand-off at any edge") {
  for_each_case([](const Case& each) {
    for (const auto& [prefill_tp, decode_tp] : {std::pair{1, 4}, {8, 2}}) {
      Group prefill = each.group(prefill_tp);
      Group decode = each.group(decode_tp);
      int done = 0;
      for (const int edge : edges) {
        each.run(prefill, std::exchange(done, edge), edge, 0);
        prefill.hand_off(page_table(0), edge, decode, page_table(1 + edge % 5));
        each.run(decode, edge, edge + 5, 1 + edge % 5);
      }
    }
  });
}

TEST_CASE("a sequence goes on from a page and its state checkpoint, and not from the page alone") {
  for_each_case([](const Case& each) {
    Group group = each.group(2);
    const int edge = group.cache(0).layout().page_tokens;
    const int state_pages = group.cache(0).layout().state_pages;
    if (state_pages == 0) return;
    const auto checkpoint = state_table(page_table(3), state_pages);
    const Sampling sampling;
    const auto rest = std::span(each.tokens).subspan(edge);
    const auto pages = page_table(0);
    each.run(group, 0, edge, 0);
    each.check_at(group.run(std::array{Row{.tokens = rest,
                                           .first_position = edge,
                                           .pages = pages,
                                           .sampling = &sampling,
                                           .save_to = checkpoint}}),
                  length - 1);

    Row again{.tokens = rest.first(6), .first_position = edge, .pages = pages, .sampling = &sampling};
    const StepOutput without = group.run({&again, 1});
    again.restore_from = checkpoint;
    const StepOutput with = group.run({&again, 1});
    each.check_at(with, edge + 5);
    CHECK_FALSE(with == without);
  });
}

}  // namespace
}  // namespace baton::model::testing
