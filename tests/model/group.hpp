// A tensor-parallel group in one process, with a thread for each rank.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "model/forward/runner.hpp"

namespace baton::model::testing {

inline constexpr int pool_pages = 200;

struct GroupOptions {
  int tp = 1;
  int threads = 1;
  KvDtype kv_dtype = KvDtype::f32;  // For index keys too.
  bool reference = false;
  RunnerLimits limits{.max_step_tokens = 400, .max_rows = 400, .max_context = 400};
};

struct StepOutput {
  std::vector<SampledToken> tokens;
  std::vector<float> logits;

  // Bit for bit.
  bool operator==(const StepOutput& other) const;
};

struct HeadOutput {
  std::vector<HeadGuess> guesses;
  std::vector<float> logits;

  bool operator==(const HeadOutput&) const = default;
};

// Pages for one sequence of up to 400 tokens, out of order. Sequences 0 to 5 share none.
std::vector<std::int32_t> page_table(int sequence);

// The pages for the state of the sequence that has these, where the model has any.
std::vector<std::int32_t> state_table(std::span<const std::int32_t> pages, int state_pages);

class Group {
 public:
  // Every page starts out full of NaN.
  explicit Group(const Weights& weights, GroupOptions options = {});
  ~Group();

  // Checks that every rank gives the same. Rows get their `state_table`.
  StepOutput run(std::span<const Row> rows);

  // As Runner::guess_with_head(). Checks that every rank gives the same. Queries get their `state_table`.
  HeadOutput guess(std::span<const HeadQuery> queries);

  // One greedy row.
  StepOutput run(std::span<const Token> tokens, int first_position, std::span<const std::int32_t> pages);

  // The logits at every position, one token at a time.
  std::vector<float> all_logits(std::span<const Token> tokens);

  // Moves a sequence's first `tokens` to the other group, two pages at a time, and then its state.
  void hand_off(std::span<const std::int32_t> pages, int tokens, Group& target,
                std::span<const std::int32_t> target_pages) const;

  Runner& runner(int rank);
  KvCache& cache(int rank);

 private:
  struct Meeting;
  struct Rank;

  void on_each_rank(const std::function<void(std::size_t)>& work) const;
  void send(std::span<const std::int32_t> pages, int tokens, bool is_state, Group& target,
            std::span<const std::int32_t> target_pages) const;

  std::unique_ptr<Meeting> meeting_;
  std::vector<std::unique_ptr<Rank>> ranks_;
};

}  // namespace baton::model::testing
