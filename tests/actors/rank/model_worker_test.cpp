// Requests with penalties, grammars and prompt logprobs, from their OpenSequence to their StepDone.
#include "actors/rank/executor/model_worker.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "actors/rank/executor/runner_backend.hpp"
#include "model/text/grammar/grammar_compiler.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/text/grammar/tags.hpp"

namespace baton::actors {
namespace {

using model::SampledToken;
using model::Token;
using Tokens = std::vector<Token>;
using namespace model::testing;

constexpr int vocab_size = 512;
constexpr Token end_token = 1;
constexpr std::array<std::int32_t, 8> pages{0, 1, 2, 3, 4, 5, 6, 7};
constexpr int context_length = 256;

const Tokens prompt = random_tokens(21, vocab_size, 1);

struct Model {
  model::Weights weights = load_weights(fixture("llama"));
  std::unique_ptr<kernels::Device> device = kernels::make_cpu_device(1, kernels::Precision::f32);
  model::KvCache cache{*device, model::cache_layout(weights.spec(), model::KvDtype::f32), {}, pages.size()};
  model::Runner runner{*device, nullptr, weights, cache, {}, {context_length, 4, context_length}};
  model::Tokenizer tokenizer{fixture("llama")};
  model::GrammarCompiler compiler{tokenizer, vocab_size};
  model::GrammarLibrary grammars{fixture("llama"), vocab_size, [](const auto&) {}};

  std::vector<float> logits_after(const Tokens& tokens) {
    const model::Sampling sampling;
    std::vector<float> logits;
    runner.run(std::array{model::Row{tokens, 0, pages, &sampling}}, &logits);
    return logits;
  }
};

Model& tiny_model() {
  static Model model;
  return model;
}

class SampledTokens final : public Outbox {
 public:
  const msg::Address& self() const override { return address_; }
  std::vector<msg::Token> tokens;

 private:
  void post(const msg::Address&, MessagePtr message) override {
    for (const msg::Token& token : static_cast<const msg::StepDone&>(*message).tokens())
      tokens.push_back(token);
  }

  msg::Address address_;
};

struct Attempt {
  int most_tokens = 1;
  Tokens emitted;  // By the attempts before.
  int chunk = context_length;
  std::uint64_t seed = 0;
};

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<msg::Token> run(Options options, const Attempt& attempt) {
  Model& model = tiny_model();
  SampledTokens sampled;
  RunnerBackend backend(model.runner, nullptr, model.grammars, vocab_size, model.cache.layout());
  ModelWorker model_worker(sampled, backend);
  options.prompt_tokens = static_cast<int>(prompt.size());
  msg::OpenSequence open;
  *open.mutable_job()->mutable_tokens() = pack_tokens(joined(prompt, attempt.emitted));
  *open.mutable_job()->mutable_options() = pack_options(options);
  open.mutable_job()->set_seed(attempt.seed);
  open.mutable_pages()->Assign(pages.begin(), pages.end());
  model_worker.on(open);

  const int known = open.job().tokens().count();
  for (int position = 0; std::ssize(sampled.tokens) < attempt.most_tokens;) {
    msg::RunStep step;
    msg::Row& row = *step.add_rows();
    row.set_first_position(position);
    row.set_tokens(std::clamp(known - position, 1, attempt.chunk));
    position += row.tokens();
    row.set_samples(position >= known);
    model_worker.on(step);
    REQUIRE_FALSE(model_worker.has_running_steps());
    if (!sampled.tokens.empty() && sampled.tokens.back().is_end()) break;
  }
  return sampled.tokens;
}

Tokens answer(const Options& options, const Attempt& attempt) {
  Tokens tokens = attempt.emitted;
  for (const msg::Token& token : run(options, attempt)) {
    CHECK_FALSE(is_dead_end(token));
    tokens.push_back(unpack_sampled(token).token);
  }
  return tokens;
}

void check_resumes_anywhere(const Options& options, const Tokens& whole, std::uint64_t seed) {
  for (int emitted = 1; emitted < std::ssize(whole); ++emitted) {
    CAPTURE(emitted);
    const Attempt attempt{.most_tokens = static_cast<int>(whole.size()) - emitted,
                          .emitted = {whole.begin(), whole.begin() + emitted},
                          .chunk = 3 + emitted,
                          .seed = seed};
    CHECK(answer(options, attempt) == whole);
  }
}

// By the formulas of OpenAI's and transformers' manuals.
Tokens expected_greedy_answer(const model::LogitsOptions& logits_options, int length) {
  Tokens answer;
  while (std::ssize(answer) < length) {
    const Tokens so_far = joined(prompt, answer);
    std::vector<float> logits = tiny_model().logits_after(so_far);
    for (Token token = 0; token < vocab_size; ++token) {
      if (std::ranges::count(logits_options.repetition_counts_prompt ? so_far : answer, token) > 0) {
        logits[token] *=
            logits[token] > 0 ? 1 / logits_options.repetition_penalty : logits_options.repetition_penalty;
      }
      const auto uses = static_cast<float>(std::ranges::count(answer, token));
      if (uses > 0)
        logits[token] -= logits_options.presence_penalty + uses * logits_options.frequency_penalty;
    }
    for (const model::TokenBias& bias : logits_options.biases) logits[bias.token] += bias.bias;
    answer.push_back(static_cast<Token>(std::ranges::max_element(logits) - logits.begin()));
  }
  return answer;
}

TEST_CASE("each penalty and bias changes a greedy answer as its formula says") {
  constexpr int length = 24;
  const std::vector<model::TokenBias> favourites{{prompt[0], 9}, {300, 8}, {400, 7.5F}};
  const Tokens only_biased = expected_greedy_answer({.biases = favourites}, length);
  CHECK(only_biased != expected_greedy_answer({}, length));
  CHECK(answer({.sampling = {.temperature = 0}, .logits_options = {.biases = favourites}}, {length}) ==
        only_biased);

  for (model::LogitsOptions logits_options :
       {model::LogitsOptions{.repetition_penalty = 0.1F}, model::LogitsOptions{.presence_penalty = 2},
        model::LogitsOptions{.frequency_penalty = 0.7F}, model::LogitsOptions{1.5F, -0.5F, 1.1F}}) {
    INFO(logits_options.repetition_penalty, " ", logits_options.presence_penalty, " ",
         logits_options.frequency_penalty);
    logits_options.biases = favourites;
    const Tokens expected = expected_greedy_answer(logits_options, length);
    CHECK(expected != only_biased);
    CHECK(answer({.sampling = {.temperature = 0}, .logits_options = logits_options}, {length}) == expected);
  }
}

TEST_CASE("the repetition penalty can leave the prompt out") {
  constexpr int length = 8;
  model::LogitsOptions logits_options{.repetition_penalty = 0.1F};
  const Tokens with_prompt = expected_greedy_answer(logits_options, length);
  logits_options.repetition_counts_prompt = false;
  const Tokens expected = expected_greedy_answer(logits_options, length);
  CHECK(expected != with_prompt);
  CHECK(answer({.sampling = {.temperature = 0}, .logits_options = logits_options}, {length}) == expected);
}

TEST_CASE("an answer with logits processors is the same when it is resumed at any token") {
  const Options options{.sampling = {.temperature = 0.8F, .min_p = 0.05F},
                        .logits_options = {1.3F, 0.5F, 0.7F, {{300, 6}, {400, 5}}}};
  check_resumes_anywhere(options, answer(options, {.most_tokens = 20, .seed = 3}), 3);
}

TEST_CASE("min_p drops the tokens below its share of the likeliest") {
  const std::vector<float> logits = tiny_model().logits_after(prompt);
  const float bar = *std::ranges::max_element(logits) + std::log(0.5F);
  const auto samples_below_bar = [&](float min_p) {
    int count = 0;
    for (std::uint64_t seed = 0; seed < 30; ++seed) {
      count += logits[answer({.sampling = {.min_p = min_p}}, {.seed = seed}).at(0)] < bar ? 1 : 0;
    }
    return count;
  };
  CHECK(samples_below_bar(0) > 0);
  CHECK(samples_below_bar(0.5F) == 0);
}

TEST_CASE("no end token comes before min_tokens, and logprobs ignore the bias that wants one") {
  Options options{.sampling = {.top_logprobs = 2},
                  .end_tokens = {end_token, vocab_size + 5},
                  .logits_options = {.biases = {{end_token, 100}}}};
  const SampledToken biased = unpack_sampled(run(options, {9}).at(0));
  CHECK(biased.token == end_token);
  CHECK(biased.logprob < -1);
  CHECK(biased.top == unpack_sampled(run({options.sampling}, {}).at(0)).top);

  options.logits_options.min_tokens = 4;
  const Tokens whole = answer(options, {9});
  CHECK(whole.size() == 5);
  CHECK(whole.back() == end_token);
  check_resumes_anywhere(options, whole, 0);
}

Options following(const std::string& tag) {
  return {.end_tokens = {end_token}, .logits_options = {.grammar = tiny_model().compiler.compile(tag)}};
}

std::string text_before_end(const Tokens& tokens) {
  REQUIRE(tokens.back() == end_token);
  std::string text;
  for (const Token token : std::span(tokens).first(tokens.size() - 1)) {
    text += tiny_model().tokenizer.bytes_of(token);
  }
  return text;
}

TEST_CASE("an answer follows its schema, and is the same when it is resumed at any token") {
  const Options options = following(schema_tag(R"({
      "type": "object", "required": ["role", "tp", "note"], "additionalProperties": false,
      "properties": {"role": {"enum": ["prefill", "décode"]},
                     "tp": {"type": "integer", "minimum": 1, "maximum": 8},
                     "note": {"type": "string", "maxLength": 6}}})"));
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const Tokens whole = answer(options, {.most_tokens = 200, .seed = seed});
    const auto object = nlohmann::json::parse(text_before_end(whole));
    CHECK(object.size() == 3);
    CHECK((object.at("role") == "prefill" || object.at("role") == "décode"));
    CHECK((object.at("tp") >= 1 && object.at("tp") <= 8));
    CHECK(object.at("note").is_string());
    if (seed == 0) check_resumes_anywhere(options, whole, seed);
  }
}

TEST_CASE("an end token that a grammar could read as text still comes only at the grammar's end") {
  Options options = following(regex_tag("[^#]{12}#"));
  options.logits_options.biases = {{end_token, 100}};
  CHECK(text_before_end(answer(options, {100})).ends_with('#'));
}

TEST_CASE("a grammar that is over outranks min_tokens") {
  Options options = following(regex_tag("yes"));
  options.logits_options.min_tokens = 50;
  CHECK(text_before_end(answer(options, {100})) == "yes");
}

TEST_CASE("a grammar that allows no token ends the answer at a dead end") {
  Options options = following(regex_tag("y"));
  options.end_tokens.clear();
  const std::vector<msg::Token> tokens = run(options, {100});
  REQUIRE(tokens.size() == 2);
  CHECK_FALSE(is_dead_end(tokens[0]));
  CHECK(is_dead_end(tokens[1]));
}

TEST_CASE("a prompt's scores are the same in any chunks, and come with its first token alone") {
  for (const int score_from : {1, 8, 20, 21}) {
    CAPTURE(score_from);
    const Options options{.sampling = {.top_logprobs = 3}, .score_from = score_from};
    const std::vector<msg::Token> tokens = run(options, {2});
    const std::vector<SampledToken> scores = unpack_prompt_scores(tokens.at(0)).value();
    REQUIRE(scores.size() == prompt.size() - score_from);
    for (int position = score_from; position < std::ssize(prompt); ++position) {
      const std::vector<float> logits =
          tiny_model().logits_after({prompt.begin(), prompt.begin() + position});
      const double total = std::accumulate(logits.begin(), logits.end(), 0.0,
                                           [](double sum, float logit) { return sum + std::exp(logit); });
      const SampledToken& score = scores[position - score_from];
      CHECK(score.token == prompt[position]);
      CHECK(score.logprob == doctest::Approx(logits[score.token] - std::log(total)));
      CHECK(score.top.size() == 3);
    }
    for (const int chunk : {1, 2, 7, 8, 20}) {
      const msg::Token first = run(options, {.chunk = chunk}).at(0);
      CHECK(unpack_prompt_scores(first).value() == scores);
      CHECK(unpack_sampled(first) == unpack_sampled(tokens[0]));
    }
    CHECK_FALSE(unpack_prompt_scores(tokens.at(1)).has_value());
    CHECK_FALSE(unpack_prompt_scores(run(options, {.emitted = {5}}).at(0)).has_value());
  }
}

}  // namespace
}  // namespace baton::actors
