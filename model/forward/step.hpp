// What a runner is asked to do in one step, and the most that it can be asked.
#pragma once

#include <cstdint>
#include <span>

#include "model/sampling/token.hpp"

namespace baton::model {

// Stands for the token of that draw of the step before, while that step is still running.
constexpr Token pending_token(int sample) {
  return ~sample;
}

struct LogitChanges;

// Known tokens whose logprobs are wanted. Each must follow one of its row's tokens.
struct Scoring {
  std::span<const Token> tokens;
  int first_position = 0;
  int top_tokens = 0;
};

// The next tokens of one sequence: a chunk of its prompt, or the one token of a decode step.
struct Row {
  std::span<const Token> tokens;
  int first_position = 0;
  std::span<const std::int32_t> pages;  // The sequence's page table, from position 0 through these tokens.
  const Sampling* sampling = nullptr;   // Null: no token is drawn for this row.
  std::uint64_t seed = 0;

  // For a model with state, which takes a sequence's rows in order and one a step. Before these tokens, the
  // state is restored and then saved, each where pages are given. No rank finishes the step until all have.
  std::span<const std::int32_t> state;
  std::span<const std::int32_t> restore_from;
  std::span<const std::int32_t> save_to;

  const LogitChanges* changes = nullptr;  // For the draw.
  Scoring scoring;
};

// With this many rows, a GPU spends as long on the head's arithmetic as on reading it.
inline constexpr int gpu_logit_rows = 256;

struct RunnerLimits {
  int max_step_tokens = 0;
  int max_rows = 0;
  int max_context = 0;
  int max_graph_rows = 0;  // A GPU runs decode steps of up to this many rows as graphs.
  // Logits are made for this many rows at a time. On a CPU, 48 are enough for the head's GEMM to be bound by
  // arithmetic, and they keep a large vocabulary's logits to tens of megabytes.
  int max_logit_rows = 48;
};

}  // namespace baton::model
