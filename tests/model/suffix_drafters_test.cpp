// The lookups behind suffix drafts, and their bounds.
#include "model/speculation/suffix_drafters.hpp"

#include <doctest/doctest.h>

#include "tests/model/checkpoints.hpp"

namespace baton::model::testing {
namespace {

constexpr int large_vocabulary = 100'000;

Sequence sequence_of(std::vector<Token> tokens, int prompt_tokens, std::string scope = "") {
  return {.tokens = std::move(tokens),
          .prompt_tokens = prompt_tokens,
          .logits_processor = {{}, nullptr, {}, prompt_tokens, large_vocabulary},
          .draft_scope = std::move(scope)};
}

std::optional<Token> guess_for(Drafter& drafter, const Sequence& sequence) {
  DraftQuery query{&sequence, sequence.tokens};
  drafter.guess({&query, 1});
  return query.guess ? std::optional(query.guess->token) : std::nullopt;
}

TEST_CASE("the longest match wins over the latest") {
  SuffixDrafter drafter;
  CHECK(guess_for(drafter, sequence_of({1, 2, 3, 4, 50, 9, 4, 60, 1, 2, 3, 4}, 12)) == 50);
}

TEST_CASE("a copy goes on where it was, though a later place matches as well") {
  const std::vector<Token> line = random_tokens(100, large_vocabulary, 1);
  Sequence sequence = sequence_of({7}, 1);
  for (const Token between : {11, 12, 13}) {
    sequence.prediction.insert(sequence.prediction.end(), line.begin(), line.end());
    sequence.prediction.push_back(between);
  }
  PredictionDrafter drafter;
  for (const Token token : sequence.prediction) {
    REQUIRE(guess_for(drafter, sequence) == token);
    sequence.tokens.push_back(token);
  }
  CHECK(guess_for(drafter, sequence) == std::nullopt);
}

TEST_CASE("a passage far back in a prompt of 512K tokens is found") {
  for (const int start : {1000, 200'000, 500'000}) {
    CAPTURE(start);
    const std::vector<Token> prompt = random_tokens(1 << 19, large_vocabulary, 2);
    Sequence sequence = sequence_of(prompt, 1 << 19);
    SuffixDrafter drafter;
    int right = 0;
    for (const Token token : std::span(prompt).subspan(start, 200)) {
      right += guess_for(drafter, sequence) == token ? 1 : 0;
      sequence.tokens.push_back(token);
    }
    CHECK(right > 160);
  }
}

TEST_CASE("the history drops a scope's oldest answers, and the scopes that were longest unused") {
  HistoryDrafter history;
  const auto answer = [](int seed) { return random_tokens(1000, large_vocabulary, seed); };
  const auto knows = [&](const std::string& scope, int seed) {
    std::vector<Token> start = answer(seed);
    const Token next = start[20];
    start.resize(20);
    return guess_for(history, sequence_of(start, 0, scope)) == next;
  };
  for (int seed = 0; seed < 100; ++seed) history.close(sequence_of(answer(seed), 0, "busy"));
  CHECK_FALSE(knows("busy", 0));
  CHECK(knows("busy", 99));
  CHECK_FALSE(knows("other", 99));

  for (int seed = 0; seed < 1000; ++seed) history.close(sequence_of(answer(seed), 0, std::to_string(seed)));
  CHECK_FALSE(knows("busy", 99));
  CHECK_FALSE(knows("0", 0));
  CHECK(knows("500", 500));
}

TEST_CASE("a tenant with many scopes pushes out its own, and not another tenant's") {
  HistoryDrafter history;
  Sequence own = sequence_of(random_tokens(1000, large_vocabulary, 1), 0, "docs");
  own.tenant = "search";
  history.close(own);
  for (int scope = 0; scope < 40'000; ++scope)
    history.close(sequence_of({1, 2, 3}, 0, std::to_string(scope)));
  const Token next = own.tokens[20];
  own.tokens.resize(20);
  CHECK(guess_for(history, own) == next);
  CHECK(guess_for(history, sequence_of({1, 2}, 0, "0")) == std::nullopt);
  CHECK(guess_for(history, sequence_of({1, 2}, 0, "39999")) == 3);
}

}  // namespace
}  // namespace baton::model::testing
