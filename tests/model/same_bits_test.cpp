// A token's logits depend on its prefix alone.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <thread>

#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

using kernels::Dtype;

constexpr int vocab_size = 83;
constexpr std::array tp_sizes{1, 2, 4, 8};

struct Shape {
  const char* architecture;
  const char* patch;
  Dtype weight_dtype;
  KvDtype kv_dtype;
};

// Between them: 1, 2, 3 and 8 KV heads; slices that are even, uneven and empty; and every type.
constexpr std::array shapes{
    Shape{"llama",
          R"({"num_attention_heads": 9, "num_key_value_heads": 3, "intermediate_size": 330, "mlp_bias": true,
              "attention_bias": true})",
          Dtype::bf16, KvDtype::bf16},
    Shape{"qwen2", R"({"num_attention_heads": 14, "num_key_value_heads": 2, "hidden_size": 84})", Dtype::f16,
          KvDtype::f32},
    Shape{"qwen3", R"({"num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 80})", Dtype::f32,
          KvDtype::bf16},
    Shape{"qwen3", R"({"num_attention_heads": 16, "num_key_value_heads": 8, "intermediate_size": 256})",
          Dtype::bf16, KvDtype::f32}};

void for_each_model(const std::function<void(const Weights&, KvDtype)>& check) {
  for (const Shape& shape : shapes) {
    const std::string patch = shape.patch;
    CAPTURE(patch);
    const FixtureCopy folder(shape.architecture);
    folder.patch_config(R"({"vocab_size": 83, "num_hidden_layers": 2, "layer_types": null})");
    folder.patch_config(patch);
    folder.randomize_weights(shape.weight_dtype);
    check(load_weights(folder.path()), shape.kv_dtype);
  }
}

bool are_logits_at(std::span<const float> logits, const std::vector<float>& all, int position) {
  return std::equal(logits.begin(), logits.end(), all.begin() + std::ptrdiff_t{position} * vocab_size);
}

TEST_CASE("a prompt's scores are the same at any TP size, and leave the other rows' samples alone") {
  for_each_model([](const Weights& weights, KvDtype kv_dtype) {
    const std::vector<Token> tokens = random_tokens(90, vocab_size, 1);
    const std::span prompt = std::span(tokens);
    const std::array pages{page_table(0), page_table(1)};
    const Sampling sampling{.top_logprobs = 2};
    std::array rows{Row{prompt.first(5), 0, pages[0], &sampling}, Row{prompt, 0, pages[1], &sampling}};
    const StepOutput plain = Group(weights, {.kv_dtype = kv_dtype}).run(rows);

    rows[1].scoring = {prompt.subspan(5), 5, 2};
    const StepOutput scored = Group(weights, {.kv_dtype = kv_dtype}).run(rows);
    REQUIRE(scored.tokens.size() == 2 + 85);
    CHECK(StepOutput{{scored.tokens[0], scored.tokens[1]}, scored.logits} == plain);
    CHECK(scored.tokens[2].top == plain.tokens[0].top);
    CHECK(Group(weights, {.tp = 4, .kv_dtype = kv_dtype}).run(rows) == scored);
  });
}

TEST_CASE("any chunking and any number of threads give the same bits") {
  for_each_model([](const Weights& weights, KvDtype kv_dtype) {
    const std::vector<Token> tokens = random_tokens(290, vocab_size, 1);
    const std::vector<float> expected = Group(weights, {.kv_dtype = kv_dtype}).all_logits(tokens);
    for (const int chunk : {2, 3, 5, 7, 16, 31, 32, 33, 127, 129, 290}) {
      CAPTURE(chunk);
      Group group(weights, {.threads = 1 + chunk % 4, .kv_dtype = kv_dtype});
      for (int first = 0; first < std::ssize(tokens); first += chunk) {
        const int count = std::min(chunk, static_cast<int>(tokens.size()) - first);
        const StepOutput output = group.run(std::span(tokens).subspan(first, count), first, page_table(1));
        CHECK(are_logits_at(output.logits, expected, first + count - 1));
      }
    }
  });
}

TEST_CASE("threads that share one token's context give the bits of a single thread") {
  for_each_model([](const Weights& weights, KvDtype kv_dtype) {
    const std::vector<Token> tokens = random_tokens(400, vocab_size, 3);
    CHECK(Group(weights, {.threads = 3, .kv_dtype = kv_dtype}).all_logits(tokens) ==
          Group(weights, {.kv_dtype = kv_dtype}).all_logits(tokens));
  });
}

TEST_CASE("a row gives the same bits alone and among prefill chunks and decode tokens") {
  for_each_model([](const Weights& weights, KvDtype kv_dtype) {
    const Sampling sampling{.temperature = 0.8F, .top_p = 0.9F, .top_k = 30, .top_logprobs = 2};
    const std::array chunks{1, 37, 1, 6, 19};
    std::vector<std::vector<Token>> tokens;
    std::vector<std::vector<std::int32_t>> pages;
    for (int sequence = 0; sequence < std::ssize(chunks); ++sequence) {
      tokens.push_back(random_tokens(200, vocab_size, sequence));
      pages.push_back(page_table(sequence));
    }
    Group together(weights, {.threads = 2, .kv_dtype = kv_dtype});
    Group alone(weights, {.kv_dtype = kv_dtype});
    for (int step = 0; step < 5; ++step) {
      std::vector<Row> rows;
      StepOutput expected;
      for (int sequence = 0; sequence < std::ssize(chunks); ++sequence) {
        const int first = step * chunks[sequence];
        rows.push_back({std::span(tokens[sequence]).subspan(first, chunks[sequence]), first, pages[sequence],
                        (step + sequence) % 3 == 0 ? nullptr : &sampling,
                        static_cast<std::uint64_t>(sequence)});
        const StepOutput output = alone.run({&rows.back(), 1});
        expected.tokens.insert(expected.tokens.end(), output.tokens.begin(), output.tokens.end());
        expected.logits.insert(expected.logits.end(), output.logits.begin(), output.logits.end());
      }
      CHECK(together.run(rows) == expected);
    }
  });
}

TEST_CASE("every TP size gives the same bits, for more rows than one batch of logits") {
  for_each_model([](const Weights& weights, KvDtype kv_dtype) {
    const std::vector<Token> tokens = random_tokens(140, vocab_size, 2);
    const std::vector<float> expected = Group(weights, {.kv_dtype = kv_dtype}).all_logits(tokens);
    const auto pages = page_table(0);
    const Sampling sampling;
    std::vector<Row> rows;
    for (int position = 0; position < std::ssize(tokens); ++position) {
      rows.push_back({std::span(tokens).subspan(position, 1), position, pages, &sampling});
    }
    const StepOutput whole = Group(weights, {.kv_dtype = kv_dtype}).run(rows);
    CHECK(whole.logits == expected);
    for (const int tp : {2, 4, 8}) {
      CAPTURE(tp);
      CHECK(Group(weights, {.tp = tp, .kv_dtype = kv_dtype}).run(rows) == whole);
    }
  });
}

TEST_CASE("a hand-off between any two TP sizes gives the same bits") {
  for_each_model([](const Weights& weights, KvDtype kv_dtype) {
    const std::vector<Token> tokens = random_tokens(100, vocab_size, 3);
    const std::vector<float> expected = Group(weights, {.kv_dtype = kv_dtype}).all_logits(tokens);
    const std::array lengths{1, 31, 32, 33, 97};
    for (const int prefill_tp : tp_sizes) {
      Group prefill(weights, {.tp = prefill_tp, .kv_dtype = kv_dtype});
      for (int sequence = 0; sequence < std::ssize(lengths); ++sequence) {
        prefill.run(std::span(tokens).first(lengths[sequence]), 0, page_table(sequence));
      }
      for (const int decode_tp : tp_sizes) {
        Group decode(weights, {.tp = decode_tp, .kv_dtype = kv_dtype});
        for (int sequence = 0; sequence < std::ssize(lengths); ++sequence) {
          const int length = lengths[sequence];
          INFO("TP ", prefill_tp, " to TP ", decode_tp, " after ", length, " tokens");
          prefill.hand_off(page_table(sequence), length, decode, page_table(sequence + 1));
          const StepOutput output =
              decode.run(std::span(tokens).subspan(length, 1), length, page_table(sequence + 1));
          CHECK(are_logits_at(output.logits, expected, length));
        }
      }
    }
  });
}

TEST_CASE("copies of other pages on another thread disturb neither the step nor themselves") {
  const Weights weights = load_weights(fixture("llama"));
  const std::vector<Token> tokens = random_tokens(150, 512, 4);
  const std::vector<float> expected = Group(weights).all_logits(tokens);
  Group group(weights, {.threads = 2});
  KvCache& cache = group.cache(0);
  std::atomic<bool> done = false;
  bool copies_agree = true;
  std::thread copier([&] {
    const std::vector<KvPart> parts = handoff_parts(cache.layout(), {}, {});
    std::vector<std::byte> back(handoff_bytes(cache.layout(), parts, 64));
    for (int round = 0; round == 0 || !done; ++round) {
      const std::vector<std::byte> sent(back.size(), static_cast<std::byte>(round));
      cache.scatter(parts, page_table(1), 0, 64, sent);
      cache.gather(parts, page_table(1), 0, 64, back);
      copies_agree = copies_agree && back == sent;
    }
  });
  CHECK(group.all_logits(tokens) == expected);
  done = true;
  copier.join();
  CHECK(copies_agree);
}

}  // namespace
}  // namespace baton::model::testing
