// The guesses of each family's draft head: against the references, and whatever way led to them.
#include <doctest/doctest.h>

#include <deque>

#include "model/sampling/logits_processor.hpp"
#include "tests/model/group.hpp"
#include "tests/model/head_fixtures.hpp"

namespace baton::model::testing {
namespace {

using Rounds = std::vector<HeadOutput>;

constexpr RunnerLimits drafting_limits{400, 400, 400, 0, 48, 32};
const Sampling likeliest{.temperature = 0};

// Runs a fixture's text through a group, in several sequences. Every sample is made to be the text's token.
class TextRun {
 public:
  TextRun(const HeadFixture& fixture, const Weights& weights,
          GroupOptions options = {.limits = drafting_limits})
      : group(weights, options), text_(fixture.text), depths_(fixture.depths) {
    for (int sequence = 0; sequence < 6; ++sequence) pages_.push_back(page_table(sequence));
  }

  Row row(int first, int end, int sequence = 0) {
    return {.tokens = text_.subspan(first, end - first),
            .first_position = first,
            .pages = pages_[sequence],
            .sampling = &likeliest,
            .changes = forcing(text_[end])};
  }

  // Only the last chunk samples.
  StepOutput prefill(int end, int chunk = 400, int sequence = 0) {
    int first = 0;
    for (; first + chunk < end; first += chunk) {
      Row part = row(first, first + chunk, sequence);
      part.sampling = nullptr;
      part.next_token = text_[first + chunk];
      group.run({&part, 1});
    }
    return group.run(std::array{row(first, end, sequence)});
  }

  // A step in which the first `right` of three drafts are the text's, and then its keep().
  void verify(int position, int right, int ranks) {
    std::vector<Token> tokens(&text_[position], &text_[position + 4]);
    std::vector<const LogitChanges*> changes;
    for (int draft = 1; draft < 4; ++draft) {
      if (draft > right) tokens[draft] ^= 1;
      changes.push_back(forcing(text_[position + draft + 1]));
    }
    Row drafted = row(position, position + 1);
    drafted.tokens = tokens;
    drafted.drafts = 3;
    drafted.draft_changes = changes;
    group.run({&drafted, 1});
    for (int rank = 0; rank < ranks; ++rank) group.runner(rank).keep(std::array{right + 1});
  }

  HeadQuery query(int position, int depth, int sample = 0, int sequence = 0) const {
    return {sample, text_.subspan(position, depth + 1), position, pages_[sequence], {}, &likeliest};
  }

  Rounds rounds(int position, int sample = 0, int sequence = 0) {
    Rounds all;
    for (int depth = 0; depth < depths_; ++depth)
      all.push_back(group.guess(std::array{query(position, depth, sample, sequence)}));
    return all;
  }

  const LogitChanges* forcing(Token token) {
    return &changes_.emplace_back(LogitChanges{.offsets = {{token, 1000}}});
  }

  Group group;

 private:
  std::span<const Token> text_;
  int depths_;
  std::vector<std::vector<std::int32_t>> pages_;
  std::deque<LogitChanges> changes_;
};

void for_each_head(const std::function<void(const HeadFixture&, const Weights&)>& check) {
  for (const std::string name : head_names) {
    CAPTURE(name);
    const HeadFixture fixture(name);
    const Weights weights = fixture.load();
    REQUIRE(weights.spec().has_draft_head());
    check(fixture, weights);
  }
}

float error_against_golden(const HeadFixture& fixture, int position, int depth, HeadGuess guess,
                           const float* logits) {
  const std::span golden = fixture.golden_logits(position, depth);
  CHECK(guess.token == std::ranges::max_element(golden) - golden.begin());
  CHECK(std::abs(guess.confidence - fixture.golden_confidence(position, depth, guess.token)) < 1e-5);
  float error = 0;
  for (const float expected : golden) {
    REQUIRE(std::isfinite(*logits));
    error = std::max(error, std::abs(*logits++ - expected));
  }
  return error;
}

TEST_CASE("a head's logits and confidence agree with the reference at every depth") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    for (const bool reference : {false, true}) {
      TextRun run(fixture, weights, {.reference = reference, .limits = drafting_limits});
      float error = 0;
      int done = 0;
      for (const int position : fixture.positions) {
        run.group.run(std::array{run.row(std::exchange(done, position), position)});
        const Rounds rounds = run.rounds(position);
        for (int depth = 0; depth < fixture.depths; ++depth) {
          const HeadOutput& round = rounds[depth];
          error = std::max(
              error, error_against_golden(fixture, position, depth, round.guesses[0], round.logits.data()));
        }
      }
      CHECK(error < 5e-5);
    }
  });
}

TEST_CASE("guesses are the same for any TP size and chunks, and after a hand-off") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    for (const KvDtype dtype : {KvDtype::f32, KvDtype::fp8}) {
      TextRun whole(fixture, weights, {.kv_dtype = dtype, .limits = drafting_limits});
      whole.prefill(140);
      const Rounds expected = whole.rounds(140);
      for (const auto& [tp, chunk] : {std::pair{1, 1}, {2, 7}, {4, 64}}) {
        TextRun source(fixture, weights,
                       {.tp = tp, .kv_dtype = dtype});  // As a prefill group, it never drafts.
        source.prefill(139, chunk);
        TextRun target(fixture, weights,
                       {.tp = 4 / tp, .threads = 2, .kv_dtype = dtype, .limits = drafting_limits});
        source.group.hand_off(page_table(0), 139, target.group, page_table(1));
        target.group.run(std::array{target.row(139, 140, 1)});
        CHECK(target.rounds(140, 0, 1) == expected);
      }
    }
  });
}

TEST_CASE("rejected drafts and earlier guesses leave no trace in later guesses") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    TextRun plain(fixture, weights);
    TextRun drafting(fixture, weights, {.tp = 2, .limits = drafting_limits});
    int position = 130;
    drafting.prefill(position);
    for (const int right : {0, 3, 1, 2, 0}) {
      drafting.verify(position, right, 2);
      position += right + 1;
      plain.prefill(position);
      CHECK(drafting.rounds(position, right) == plain.rounds(position));
    }
  });
}

// The small limits make the logits, and DSpark's blocks, take several passes.
TEST_CASE("a round may have many sequences, and lose some to the next") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    for (const RunnerLimits limits : {drafting_limits, RunnerLimits{12, 12, 400, 0, 2, 12}}) {
      TextRun run(fixture, weights, {.limits = limits});
      std::vector<Row> last_rows;
      for (int sequence = 0; sequence < 5; ++sequence) {
        const int position = fixture.positions[sequence];
        run.prefill(position - 1, limits.max_step_tokens, sequence);
        last_rows.push_back(run.row(position - 1, position, sequence));
      }
      run.group.run(last_rows);
      const std::vector<std::vector<int>> sequences{{4, 0, 1, 2, 3}, {4, 1, 2, 3}, {1, 2, 3}, {1, 3}};
      for (int depth = 0; depth < 4; ++depth) {
        std::vector<HeadQuery> queries;
        for (const int sequence : sequences[depth])
          queries.push_back(run.query(fixture.positions[sequence], depth, sequence, sequence));
        const HeadOutput round = run.group.guess(queries);
        for (std::size_t index = 0; index < queries.size(); ++index) {
          CHECK(error_against_golden(fixture, queries[index].first_position, depth, round.guesses[index],
                                     &round.logits[index * weights.spec().vocab_size]) < 5e-5);
        }
      }
    }
  });
}

// What the cache tiers would store of a sequence's first page, and of its state.
std::vector<std::byte> saved_bytes(KvCache& cache) {
  const std::size_t page = page_bytes(cache.layout(), {});
  const std::vector state = state_table(page_table(0), cache.layout().state_pages);
  std::vector<std::byte> bytes(page * (1 + state.size()));
  cache.save(page_table(0)[0], false, std::span(bytes).first(page));
  for (std::size_t index = 0; index < state.size(); ++index)
    cache.save(state[index], true, std::span(bytes).subspan(page * (1 + index), page));
  return bytes;
}

TEST_CASE("guesses write neither a full page nor the state") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    TextRun run(fixture, weights);
    const int position = run.group.cache(0).layout().page_tokens;
    run.prefill(position);
    const std::vector<std::byte> before = saved_bytes(run.group.cache(0));
    // With another token than was sampled, a row that is stored again would differ.
    const std::array other{fixture.text[position] ^ 1};
    HeadQuery query = run.query(position, 0);
    query.tokens = other;
    run.group.guess({&query, 1});
    run.rounds(position);
    CHECK(saved_bytes(run.group.cache(0)) == before);
  });
}

TEST_CASE("a page depends on the token after it under MTP, and not under DSpark") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    const auto page_before = [&](Token next) {
      TextRun run(fixture, weights);
      Row row = run.row(0, run.group.cache(0).layout().page_tokens);
      row.changes = run.forcing(next);
      run.group.run({&row, 1});
      return saved_bytes(run.group.cache(0));
    };
    const bool is_mtp = weights.spec().draft_head.kind == DraftHeadKind::mtp;
    CHECK(cache_layout(weights.spec(), KvDtype::f32).depends_on_next_token == is_mtp);
    CHECK((page_before(5) != page_before(6)) == is_mtp);
  });
}

void check_model_is_unchanged(const HeadFixture& fixture, const Weights& weights, KvDtype dtype) {
  const Weights headless = load_weights(fixture.path());
  TextRun without(fixture, headless, {.tp = 2, .kv_dtype = dtype, .limits = drafting_limits});
  TextRun with(fixture, weights, {.tp = 2, .kv_dtype = dtype, .limits = drafting_limits});
  CHECK(without.group.runner(0).max_head_drafts() == 0);
  CHECK(with.prefill(70, 33) == without.prefill(70, 33));
  for (int position = 70; position < 73; ++position) {
    for (const HeadOutput& round : with.rounds(position)) {
      const HeadGuess guess = round.guesses[0];
      CHECK((guess.token >= 0 && guess.token < 512 && guess.confidence >= 0 && guess.confidence <= 1));
    }
    CHECK(with.group.run(std::array{with.row(position, position + 1)}) ==
          without.group.run(std::array{without.row(position, position + 1)}));
    CHECK(with.group.runner(0).overflowed_rows().empty());
  }
}

TEST_CASE("a head changes none of the model's bits, even if it overflows") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    // With fp8's small pages, the state of Qwen3.5's MoE takes more pages than a test's group gives it.
    const bool has_large_state = weights.spec().has(Mixer::delta_net) && weights.spec().has_experts();
    const std::array dtypes{KvDtype::f32, has_large_state ? KvDtype::bf16 : KvDtype::fp8};
    for (const KvDtype dtype : dtypes) check_model_is_unchanged(fixture, weights, dtype);

    Tensors head = read_f32_tensors(fixture.path() / "head.safetensors");
    for (auto& [name, tensor] : head) {
      for (float& value : tensor.values) value *= 1e30F;
    }
    write_tensors(fixture.path() / "head.safetensors", head);
    const Weights huge = fixture.load();
    TextRun run(fixture, huge);
    run.prefill(5);
    CHECK(std::isnan(run.rounds(5)[0].logits[0]));
    for (const KvDtype dtype : dtypes) check_model_is_unchanged(fixture, huge, dtype);
  });
}

// Under a flat distribution, the token follows from the random number alone.
TEST_CASE("a guess is sampled with the model's random number for its position, and with its changes") {
  for_each_head([](const HeadFixture& fixture, const Weights& weights) {
    const Sampling flat{.temperature = 1e15F, .top_logprobs = 5};
    TextRun run(fixture, weights);
    run.prefill(20);
    std::vector<Token> guessed;
    for (int depth = 0; depth < 4; ++depth) {
      HeadQuery query = run.query(20, depth);
      if (depth < 3) query.sampling = &flat;
      query.seed = 7;
      query.changes = depth < 3 ? nullptr : run.forcing(123);
      guessed.push_back(run.group.guess({&query, 1}).guesses[0].token);
    }
    CHECK(guessed[3] == 123);
    for (int depth = 0; depth < 3; ++depth) {
      Row row = run.row(20 + depth, 21 + depth);
      row.sampling = &flat;
      row.seed = 7;
      CHECK(run.group.run({&row, 1}).tokens[0].token == guessed[depth]);
    }
  });
}

TEST_CASE("queries that break the rules of rounds are refused") {
  const HeadFixture fixture("dspark");
  const Weights weights = fixture.load();
  TextRun run(fixture, weights);
  CHECK(run.group.runner(0).head_runs_once());
  CHECK(run.group.runner(0).max_head_drafts() == 5);
  const auto refuses = [&](const std::vector<HeadQuery>& queries) {
    CHECK_THROWS_AS(run.group.guess(queries), std::invalid_argument);
  };
  run.group.run(std::array{run.row(0, 9), run.row(0, 9, 1)});
  refuses({run.query(9, 0, 2)});
  refuses({run.query(9, 1)});
  refuses(std::vector(33, run.query(9, 0)));
  run.group.guess(std::array{run.query(9, 0), run.query(9, 0, 1, 1)});
  refuses({run.query(9, 1, 1, 1), run.query(9, 1)});
  refuses({run.query(9, 1), run.query(9, 0, 1, 1)});
  refuses({run.query(9, 2)});
  run.rounds(9);
  refuses({run.query(9, 5)});
}

}  // namespace
}  // namespace baton::model::testing
