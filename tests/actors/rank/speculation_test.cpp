// Drafts change no token and no logprob. The model worker runs the tiny models under a small stand-in for the
// leader, which batches, chunks and restarts sequences at random.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "actors/rank/executor/model_worker.hpp"
#include "actors/rank/executor/runner_backend.hpp"
#include "model/speculation/draft_model.hpp"
#include "model/speculation/head_drafter.hpp"
#include "model/text/grammar/grammar_compiler.hpp"
#include "tests/model/head_fixtures.hpp"
#include "tests/model/text/grammar/tags.hpp"

namespace baton::actors::speculation_test {
namespace {

using model::Token;
using Tokens = std::vector<Token>;
using namespace model::testing;

constexpr int vocab_size = 512;
constexpr int context_length = 320;
constexpr int max_sequences = 4;

struct Request {
  Tokens prompt;
  Options options;
  std::uint64_t seed = 0;
  int max_tokens = 0;
};

struct Answer {
  std::vector<model::SampledToken> tokens;
  bool is_dead_end = false;

  bool operator==(const Answer&) const = default;
  Tokens ids() const {
    Tokens ids;
    for (const model::SampledToken& each : tokens) ids.push_back(each.token);
    return ids;
  }
};

// The most drafts for a row, what they cost, and how often a sequence starts again from its answer so far, as
// it does after a failure or a preemption.
struct Terms {
  int max_drafts = 0;
  float token_price = 0;
  float pass_price = 0;
  double restart_chance = 0;
};

class LastStep final : public Outbox {
 public:
  const msg::Address& self() const override { return address_; }
  msg::StepDone done;

 private:
  void post(const msg::Address&, MessagePtr message) override {
    done = static_cast<const msg::StepDone&>(*message);
  }

  msg::Address address_;
};

// One rank with a pool that has a place for each of `max_sequences` sequences.
struct Engine {
  Engine(const std::filesystem::path& folder, model::Weights loaded)
      : weights(std::move(loaded)),
        layout(model::cache_layout(weights.spec(), model::KvDtype::bf16)),
        sequence_pages(layout.state_pages + kernels::divide_up(context_length, layout.page_tokens)),
        cache(*device, layout, {}, max_sequences * sequence_pages),
        runner(*device, nullptr, weights, cache, {},
               {.max_step_tokens = context_length,
                .max_rows = 32,
                .max_context = context_length,
                .max_verified_tokens = 32}),
        tokenizer(folder),
        grammars(folder, vocab_size, [](const auto&) {}) {}
  explicit Engine(const std::string& name) : Engine(fixture(name), load_weights(fixture(name))) {}

  std::unique_ptr<kernels::Device> device = kernels::make_cpu_device(1, kernels::Precision::fastest);
  model::Weights weights;
  model::CacheLayout layout;
  int sequence_pages;
  model::KvCache cache;
  model::Runner runner;
  model::Tokenizer tokenizer;
  model::GrammarLibrary grammars;
};

class Group {
 public:
  Group(Engine& engine, model::ModelDrafter* drafter, Terms terms, unsigned seed = 0)
      : engine_(engine),
        backend_(engine.runner, nullptr, engine.grammars, vocab_size, engine.layout, drafter),
        terms_(terms),
        random_(seed) {}

  std::vector<Answer> answer(const std::vector<Request>& requests) {
    std::vector<Answer> answers(requests.size());
    for (std::size_t index = 0; index < requests.size(); ++index)
      open(index, requests[index], answers[index]);
    while (!running_.empty()) {
      run(plan());
      for (std::size_t index = 0; index < requests.size(); ++index) {
        if (!running_.contains(index)) continue;
        const bool is_over = running_.at(index).is_over;
        if (!is_over && !std::bernoulli_distribution(terms_.restart_chance)(random_)) continue;
        worker_.on(msg::about<msg::CloseSequence>(attempt_of(index)));
        running_.erase(index);
        if (!is_over) open(index, requests[index], answers[index]);
      }
    }
    return answers;
  }

  void forget_answers() { forgets_answers_ = true; }

  std::map<std::string, int> drafted;
  std::map<std::string, int> accepted;
  double profit = 0;
  int passes = 0;
  int most_drafts_in_a_full_step = 0;  // Of the steps with several rows.
  int empty_rows = 0;                  // Those that were thrown away whole.

 private:
  struct Running {
    const Request* request = nullptr;
    Answer* answer = nullptr;
    int prompt_tokens = 0;
    int position = 0;
    bool is_over = false;
  };

  static msg::Attempt attempt_of(std::size_t index) {
    msg::Attempt attempt;
    attempt.set_request(index);
    return attempt;
  }

  void open(std::size_t index, const Request& request, Answer& so_far) {
    Tokens tokens = request.prompt;
    std::ranges::copy(so_far.ids(), std::back_inserter(tokens));
    Options options = request.options;
    options.prompt_tokens = static_cast<int>(request.prompt.size());
    msg::OpenSequence open;
    *open.mutable_job()->mutable_attempt() = attempt_of(index);
    *open.mutable_job()->mutable_tokens() = pack_tokens(tokens);
    *open.mutable_job()->mutable_options() = pack_options(options);
    open.mutable_job()->set_seed(request.seed);
    open.mutable_job()->set_max_new_tokens(request.max_tokens - static_cast<int>(so_far.tokens.size()));
    for (int page = 0; page < engine_.sequence_pages; ++page) {
      (page < engine_.layout.state_pages ? open.mutable_state_pages() : open.mutable_pages())
          ->Add(static_cast<int>(index) * engine_.sequence_pages + page);
    }
    worker_.on(open);
    running_[index] = {&request, &so_far, static_cast<int>(tokens.size())};
  }

  msg::RunStep plan() {
    msg::RunStep step;
    step.set_forgets_answers(std::exchange(forgets_answers_, false));
    for (const auto& [index, each] : running_) {
      msg::Row& row = *step.add_rows();
      *row.mutable_attempt() = attempt_of(index);
      row.set_first_position(each.position);
      row.set_is_prompt(each.position < each.prompt_tokens);
      row.set_tokens(
          std::clamp(each.prompt_tokens - each.position, 1, 10 + static_cast<int>(random_() % 70)));
      row.set_samples(each.position + row.tokens() >= each.prompt_tokens);
    }
    if (std::ranges::any_of(step.rows(), &msg::Row::is_prompt)) return step;
    step.mutable_draft_prices()->set_token(terms_.token_price);
    step.mutable_draft_prices()->set_pass(terms_.pass_price);
    step.mutable_draft_prices()->set_most_tokens(32 - step.rows_size());
    for (msg::Row& row : *step.mutable_rows()) {
      const Running& each = running_.at(row.attempt().request());
      const int page_tokens = engine_.layout.page_tokens;
      const int in_page =
          engine_.layout.state_pages > 0 ? page_tokens - 1 - each.position % page_tokens : INT_MAX;
      const int left = each.request->max_tokens - static_cast<int>(each.answer->tokens.size()) - 1;
      row.set_max_drafts(random_() % 8 == 0 ? 0 : std::min({terms_.max_drafts, in_page, left}));
    }
    return step;
  }

  void run(const msg::RunStep& step) {
    REQUIRE(worker_.can_start(step));
    worker_.on(step);
    const msg::StepDone& done = last_.done;
    REQUIRE(done.overflowed().empty());
    for (int index = 0; index < step.rows_size(); ++index) {
      running_.at(step.rows(index).attempt().request()).position +=
          done.row_tokens().empty() ? step.rows(index).tokens() : done.row_tokens(index);
    }
    int unexplained = 0;  // The tokens' own counts of drafts, less those of the step.
    for (const msg::Token& token : done.tokens()) {
      Running& each = running_.at(token.attempt().request());
      REQUIRE_FALSE(each.is_over);
      each.answer->tokens.push_back(unpack_sampled(token));
      each.answer->is_dead_end = is_dead_end(token);
      each.is_over = token.is_end() || std::ssize(each.answer->tokens) == each.request->max_tokens;
      unexplained += token.rejected_drafts() + (token.is_accepted_draft() ? 1 : 0);
    }
    for (const msg::DraftCount& count : done.drafts()) {
      drafted[count.source()] += static_cast<int>(count.drafted());
      accepted[count.source()] += static_cast<int>(count.accepted());
      unexplained -= static_cast<int>(count.drafted());
    }
    empty_rows += static_cast<int>(std::ranges::count(done.row_tokens(), 0));
    REQUIRE((unexplained == 0 || empty_rows > 0));
    passes += done.draft_passes();
    if (done.row_tokens_size() > 1)
      most_drafts_in_a_full_step =
          std::max(most_drafts_in_a_full_step, done.decode_tokens() - step.rows_size());
    profit += done.draft_profit();
  }

  Engine& engine_;
  LastStep last_;
  RunnerBackend backend_;
  ModelWorker worker_{last_, backend_};
  Terms terms_;
  std::mt19937 random_;
  std::map<std::size_t, Running> running_;
  bool forgets_answers_ = false;
};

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
