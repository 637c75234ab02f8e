// Drafts change no token and no logprob, and are made only where they pay.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <random>

#include "model/speculation/draft_model.hpp"
#include "model/speculation/head_drafter.hpp"
#include "model/text/grammar/grammar_compiler.hpp"
#include "tests/actors/rank/drafting_group.hpp"
#include "tests/model/head_fixtures.hpp"
#include "tests/model/text/grammar/tags.hpp"

namespace baton::actors::speculation_test {
namespace {

// Knows each request's answer by its seed, and spoils a share of its guesses.
class WrongAtRandom final : public model::ModelDrafter {
 public:
  WrongAtRandom(const std::vector<Request>& requests, const std::vector<Answer>& answers, double wrong_share)
      : is_wrong_(wrong_share) {
    for (std::size_t index = 0; index < requests.size(); ++index)
      answers_[requests[index].seed] = answers[index].ids();
  }

  model::DraftSource source() const override { return model::DraftSource::draft_model; }
  bool can_guess(const model::Sequence&, int) const override { return true; }
  void close(const model::Sequence&) override {}
  void guess(std::span<model::DraftQuery> queries) override {
    for (model::DraftQuery& query : queries) {
      const Tokens& answer = answers_.at(query.sequence->seed);
      const std::size_t index = query.tokens.size() - query.sequence->prompt_tokens;
      const bool is_right = index < answer.size() && !is_wrong_(random_);
      query.guess = {is_right ? answer[index] : any_allowed(query), 1};
    }
  }

 private:
  // So that the grammar has to take it back.
  Token any_allowed(const model::DraftQuery& query) {
    auto token = static_cast<Token>(random_() % vocab_size);
    if (query.changes == nullptr || !query.changes->allowed) return token;
    for (int tried = 0; tried < vocab_size && !query.changes->allowed->has(token); ++tried)
      token = (token + 1) % vocab_size;
    return token;
  }

  std::map<std::uint64_t, Tokens> answers_;
  std::bernoulli_distribution is_wrong_;
  std::mt19937 random_;
};

std::string random_grammar(Engine& engine, std::mt19937& random) {
  const std::array tags{schema_tag(R"({"type": "array", "minItems": 3, "items": {"type": "object",
                            "required": ["role", "tp", "note"], "additionalProperties": false,
                            "properties": {"role": {"enum": ["prefill", "decode"]}, "tp": {"type": "boolean"},
                                           "note": {"type": "string", "maxLength": 6}}}})"),
                        regex_tag("([a-c]{2,5} the ){4,9}end"), regex_tag("(yes|no){9}")};
  return model::GrammarCompiler(engine.tokenizer, vocab_size).compile(tags[random() % tags.size()]);
}

Request random_request(Engine& engine, std::mt19937& random) {
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  const auto longest = static_cast<unsigned>(one_in(4) ? 250 : 70);  // DeepSeek-V4's first page ends at 256.
  Request request{
      .prompt = random_tokens(static_cast<int>(longest - random() % 40), vocab_size, random()),
      .options = {.sampling = {.temperature = one_in(2) ? 0.0F : 0.9F, .top_p = 0.95F, .top_logprobs = 3}},
      .seed = random(),
      .max_tokens = 30 + static_cast<int>(random() % 30)};
  model::LogitsOptions& logits = request.options.logits_options;
  if (one_in(2))
    logits.biases = {{300, 7}, {301, 7}, {302, 6}, {request.prompt[0] % 300, 6}};  // They repeat.
  if (one_in(3)) logits.repetition_penalty = 1.3F;
  if (one_in(3)) logits.presence_penalty = 0.8F;
  if (one_in(3)) logits.frequency_penalty = 0.1F;
  if (!one_in(4)) request.options.end_tokens = {1, one_in(2) ? 302 : 1};
  if (one_in(2)) logits.min_tokens = 17;
  if (one_in(3)) logits.grammar = random_grammar(engine, random);
  return request;
}

std::vector<Request> random_requests(Engine& engine, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Request> requests(1 + random() % max_sequences);
  for (Request& request : requests) request = random_request(engine, random);
  return requests;
}

std::vector<Answer> without_drafts(Engine& engine, const std::vector<Request>& requests) {
  return Group(engine, nullptr, {}).answer(requests);
}

Terms random_terms(unsigned seed) {
  return {.max_drafts = std::array{1, 4, 15}[seed % 3], .restart_chance = seed % 2 == 0 ? 0 : 0.05};
}

TEST_CASE("every family gives the same tokens and logprobs with a drafter that is wrong at random") {
  unsigned seed = 0;
  for (const std::string name : {"llama", "qwen3_moe", "deepseek_v3", "deepseek_v32", "glm_moe_dsa",
                                 "deepseek_v4_official", "qwen3_5", "gpt_oss", "gemma4", "gemma4_small"}) {
    CAPTURE(name);
    Engine engine(name);
    int accepted = 0;
    int drafted = 0;
    for (const unsigned end = seed + 6; seed < end; ++seed) {
      CAPTURE(seed);
      const std::vector<Request> requests = random_requests(engine, seed);
      const std::vector<Answer> expected = without_drafts(engine, requests);
      WrongAtRandom drafter(requests, expected, 0.25);
      Group group(engine, &drafter, random_terms(seed), seed);
      CHECK(group.answer(requests) == expected);
      accepted += group.accepted["draft_model"];
      drafted += group.drafted["draft_model"];
    }
    CHECK(accepted > 50);
    CHECK(drafted - accepted > 50);
  }
}

TEST_CASE("the free drafters give the same tokens and logprobs") {
  Engine engine("llama");
  std::map<std::string, int> accepted;
  std::map<std::string, int> rejected;
  for (unsigned seed = 100; seed < 140; ++seed) {
    CAPTURE(seed);
    std::vector<Request> requests = random_requests(engine, seed);
    const std::vector<Answer> expected = without_drafts(engine, requests);
    requests.front().options.prediction = expected.front().ids();
    for (std::size_t index = 7; index < requests.front().options.prediction.size(); index += 11)
      requests.front().options.prediction[index] ^= 1;
    requests.back().options.draft_scope = "a team";
    Group group(engine, nullptr, random_terms(seed), seed);
    CHECK(group.answer(requests) == expected);
    CHECK(group.answer(requests) == expected);
    for (const auto& [source, count] : group.drafted) {
      accepted[source] += group.accepted[source];
      rejected[source] += count - group.accepted[source];
    }
  }
  for (const std::string source : {"prediction", "suffix", "history", "grammar"}) {
    CAPTURE(source);
    CHECK(accepted[source] > 20);
    CHECK(rejected[source] > 20);
  }
}

TEST_CASE("a checkpoint's own head gives the same tokens and logprobs") {
  unsigned seed = 200;
  for (const std::string name : head_names) {
    CAPTURE(name);
    const HeadFixture folder(name);
    Engine plain(folder.path(), load_weights(folder.path()));
    Engine engine(folder.path(), folder.load());
    model::HeadDrafter drafter(engine.runner);
    int drafted = 0;
    for (const unsigned end = seed + 3; seed < end; ++seed) {
      CAPTURE(seed);
      const std::vector<Request> requests = random_requests(engine, seed);
      Group group(engine, &drafter, random_terms(seed), seed);
      CHECK(group.answer(requests) == without_drafts(plain, requests));
      drafted += group.drafted["head"];
    }
    CHECK(drafted > 20);
  }
}

// With a context of 128 tokens, it has to start again within most answers.
struct WithDraftModel {
  WithDraftModel(Engine& target, const std::string& name, int context)
      : folder(name),
        weights([&] {
          folder.patch_config(fmt::format(R"({{"max_position_embeddings": {}}})", context));
          return load_weights(folder.path());
        }()),
        drafter(*target.device, nullptr, weights, {}, {weights.spec(), model::KvDtype::bf16, 3, false},
                target.weights.spec()) {}

  FixtureCopy folder;
  model::Weights weights;
  model::DraftModel drafter;
};

TEST_CASE("a draft model gives the same tokens and logprobs") {
  Engine engine("qwen2");
  for (const std::string name : {"qwen2", "deepseek_v3"}) {
    WithDraftModel draft(engine, name, 128);
    int drafted = 0;
    for (unsigned seed = 300; seed < 312; ++seed) {
      CAPTURE(seed);
      std::vector<Request> requests = random_requests(engine, seed);
      requests.front().max_tokens =
          std::min(200, context_length - static_cast<int>(requests.front().prompt.size()));
      Group group(engine, &draft.drafter, random_terms(seed), seed);
      CHECK(group.answer(requests) == without_drafts(engine, requests));
      drafted += group.drafted["draft_model"];
    }
    CHECK(drafted > 200);
  }
}

Request plain_request(std::uint64_t seed) {
  return {random_tokens(40, vocab_size, seed), {.sampling = {.top_logprobs = 1}}, seed, 100};
}

TEST_CASE("a model that drafts for itself is always right, since it samples with the same random numbers") {
  Engine engine("qwen2");
  WithDraftModel draft(engine, "qwen2", context_length);
  Group group(engine, &draft.drafter, {.max_drafts = 5});
  group.answer({plain_request(1), plain_request(2)});
  CHECK(group.accepted["draft_model"] > 100);
  CHECK(group.accepted["draft_model"] == group.drafted["draft_model"]);
}

// Guesses one token, whatever comes.
class Stubborn final : public model::ModelDrafter {
 public:
  explicit Stubborn(Token token) : token_(token) {}

  model::DraftSource source() const override { return model::DraftSource::draft_model; }
  bool can_guess(const model::Sequence&, int) const override { return true; }
  void close(const model::Sequence&) override {}
  void guess(std::span<model::DraftQuery> queries) override {
    for (model::DraftQuery& query : queries) query.guess = {token_, 1};
  }

 private:
  Token token_;
};

TEST_CASE("a wrong draft that overflows fails no request") {
  constexpr Token huge = 77;
  for (const std::string name : {"qwen2", "qwen3_5_moe"}) {
    CAPTURE(name);
    const FixtureCopy folder(name);
    Tensors tensors = read_f32_tensors(folder.path() / "model.safetensors");
    for (auto& [key, tensor] : tensors) {
      if (key.ends_with("embed_tokens.weight")) tensor.values[huge * tensor.shape[1]] = 3e38F;
    }
    write_tensors(folder.path() / "model.safetensors", tensors);
    Engine engine(folder.path(), load_weights(folder.path()));
    Request request = plain_request(1);
    std::erase(request.prompt, huge);
    request.options.logits_options = {.presence_penalty = 1, .biases = {{huge, -100}}};
    Stubborn drafter(huge);
    Group group(engine, &drafter, {.max_drafts = 4});
    CHECK(group.answer({request}) == without_drafts(engine, {request}));
    CHECK(group.empty_rows == 1);
  }
}

TEST_CASE(
    "a grammar that is too costly to follow ends the answer at the same token, whatever the drafts cost it") {
  Engine engine("llama");
  const Token x = engine.tokenizer.find("x").value();
  const Token y = engine.tokenizer.find("y").value();
  Request request{
      random_tokens(5, vocab_size, 1), {.sampling = {.temperature = 0}, .end_tokens = {1}}, 0, 300};
  request.options.logits_options.grammar =
      model::GrammarCompiler(engine.tokenizer, vocab_size).compile(ebnf_tag(R"(root ::= costly | "y"+
      costly ::= costly costly costly costly | costly costly | "x" | "y" "x")"));
  for (const Token wanted : {x, y}) {
    request.options.logits_options.biases = {{wanted, 100}};
    const std::vector<Answer> expected = without_drafts(engine, {request});
    CHECK(expected.front().is_dead_end == (wanted == x));
    Stubborn drafter(x);
    for (const int max_drafts : {1, 7, 31})
      CHECK(Group(engine, &drafter, {max_drafts}).answer({request}) == expected);
  }
}

TEST_CASE("earlier answers are drafted from only within their scope, and until the cache is flushed") {
  Engine engine("llama");
  Group group(engine, nullptr, {.max_drafts = 8});
  const auto accepted_in = [&](const std::string& scope) {
    Request request = plain_request(1);
    request.options.draft_scope = scope;
    group.accepted.clear();
    group.answer({request});
    return group.accepted["history"];
  };
  for (const std::string scope : {"", "", "search", "ads", ""}) CHECK(accepted_in(scope) == 0);
  CHECK(accepted_in("search") > 60);
  group.forget_answers();
  CHECK(accepted_in("search") == 0);
}

TEST_CASE("drafts stop where they do not pay") {
  Engine engine("llama");
  const std::vector requests{plain_request(1), plain_request(2)};
  const std::vector<Answer> expected = without_drafts(engine, requests);
  const auto drafted_with = [&](double wrong_share, Terms terms) {
    WrongAtRandom drafter(requests, expected, wrong_share);
    Group group(engine, &drafter, terms);
    CHECK(group.answer(requests) == expected);
    return group.drafted["draft_model"];
  };
  const int free_and_wrong = drafted_with(1, {8});
  CHECK(drafted_with(0, {8, 0.05F, 0.2F}) > 150);
  CHECK(drafted_with(0, {8, 0.5F, 0}) == 0);  // A draft costs as much as a row.
  CHECK(drafted_with(0, {8, 0.05F, 0.9F}) == 0);
  const int priced_and_wrong = drafted_with(1, {8, 0.05F, 0.2F});
  CHECK(priced_and_wrong < 40);
  CHECK(priced_and_wrong < free_and_wrong / 20);
}

TEST_CASE("one stream's drafts slow a stream without any by at most a fifth") {
  Engine engine("llama");
  std::vector requests{plain_request(1), plain_request(2)};
  const std::vector<Answer> expected = without_drafts(engine, requests);
  const auto most_drafts_in_a_step = [&] {
    Group group(engine, nullptr, {.max_drafts = 15, .token_price = 0.03F});
    CHECK(group.answer(requests) == expected);
    return group.most_drafts_in_a_full_step;
  };
  requests[0].options.prediction = expected[0].ids();
  CHECK(most_drafts_in_a_step() == 6);
  requests[1].options.prediction = expected[1].ids();
  CHECK(most_drafts_in_a_step() > 20);
}

TEST_CASE("a draft model that is never right is soon left alone, in later requests too") {
  Engine engine("llama");
  Stubborn drafter(7);
  Group group(engine, &drafter, {8, 0.05F, 0.25F});
  for (std::uint64_t seed = 0; seed < 10; ++seed) group.answer({plain_request(seed)});
  CHECK(group.passes > 0);
  CHECK(group.passes < 20);
}

TEST_CASE("a draft model reads a prompt only for an answer that is long enough to repay it") {
  Engine engine("qwen2");
  WithDraftModel draft(engine, "qwen2", context_length);
  const auto drafted_for = [&](int max_tokens) {
    Request request = plain_request(1);
    request.max_tokens = max_tokens;
    Group group(engine, &draft.drafter, {8, 0.05F, 0.25F});
    group.answer({request});
    return group.drafted["draft_model"];
  };
  CHECK(drafted_for(12) == 0);
  CHECK(drafted_for(100) > 40);
}

TEST_CASE("a step without drafts reports what they would have gained") {
  Engine engine("llama");
  Request request = plain_request(1);
  Group unpredicted(engine, nullptr, {.token_price = 0.1F});
  request.options.prediction = unpredicted.answer({request}).front().ids();
  CHECK(unpredicted.profit < 1);
  Group predicted(engine, nullptr, {.token_price = 0.1F});
  predicted.answer({request});
  CHECK(predicted.drafted.empty());
  CHECK(predicted.profit > 100);
}

}  // namespace
}  // namespace baton::actors::speculation_test
