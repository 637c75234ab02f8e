// The input of one forward step (its batch of rows), and the limits on a step's size.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/ops/places.hpp"
#include "model/sampling/token.hpp"

namespace baton::model {

// A placeholder for the token that the previous step samples at index `sample`, while that step is still
// running.
constexpr Token pending_token(int sample) {
  return ~sample;
}

inline constexpr int max_drafts_with_state = kernels::max_tentative_tokens - 1;

struct LogitChanges;

// Known tokens, such as a prompt's, whose logprobs are wanted. Each must come right after one of the row's
// tokens.
struct Scoring {
  std::span<const Token> tokens;
  int first_position = 0;
  int top_tokens = 0;
};

// The next tokens of one sequence: a chunk of its prompt, or the one token of a decode step and its drafts.
struct Row {
  std::span<const Token> tokens;
  int first_position = 0;
  std::span<const std::int32_t> pages;  // The sequence's page table, from position 0 through these tokens.
  const Sampling* sampling = nullptr;   // Null: no token is sampled for this row.
  std::uint64_t seed = 0;

  // For a model with state. Such a model takes a sequence's rows in order, and one row in each step. Before
  // these tokens run, the state is restored from the state checkpoint in `restore_from` and then saved to
  // `save_to`, each where pages are given. No rank finishes the step until all ranks have made these copies.
  std::span<const std::int32_t> state;
  std::span<const std::int32_t> restore_from;
  std::span<const std::int32_t> save_to;

  const LogitChanges* changes = nullptr;  // What the logits processors change before sampling.
  Scoring scoring;

  // The last of `tokens` that are only guesses. A token is sampled after each of them too. In a step with any
  // drafts, every row has one token besides its drafts, and samples. With state, such a row stays within one
  // page, has at most `max_drafts_with_state` drafts, and changes the state only in Runner::keep().
  int drafts = 0;
  std::span<const LogitChanges* const> draft_changes;  // Like `changes`, after each draft. May be empty.

  Token next_token = 0;  // For a row that does not sample: the token after it, which an MTP head reads.
  // How many tokens of the sequence come before position 0, if the model sees only its end.
  int skipped_tokens = 0;
};

// With this many rows, a GPU spends as long on the LM head's arithmetic as on reading its weights.
inline constexpr int gpu_logit_rows = 256;

struct RunnerLimits {
  int max_step_tokens = 0;
  int max_rows = 0;
  int max_context = 0;
  int max_graph_rows = 0;  // A GPU runs decode steps of up to this many rows as graphs.
  // Logits are made for this many rows at a time. On a CPU, 48 are enough for the LM head's GEMM to be bound
  // by arithmetic, and they keep a large vocabulary's logits to tens of megabytes.
  int max_logit_rows = 48;
  // The most tokens in a step with drafts. It is at most `max_rows`, since each of those tokens samples.
  int max_verified_tokens = 0;
};

}  // namespace baton::model
