// A model worker on a tiny model, under a small stand-in for the leader, which batches, chunks and restarts
// sequences at random.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <random>

#include "actors/rank/executor/model_worker.hpp"
#include "actors/rank/executor/runner_backend.hpp"
#include "model/text/tokenizer/tokenizer.hpp"
#include "tests/model/checkpoints.hpp"

namespace baton::actors::speculation_test {

using model::Token;
using Tokens = std::vector<Token>;
using namespace model::testing;

inline constexpr int vocab_size = 512;
inline constexpr int context_length = 320;
inline constexpr int max_sequences = 4;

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

}  // namespace baton::actors::speculation_test
