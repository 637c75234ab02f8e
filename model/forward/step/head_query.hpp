// What a model's draft head is asked, and what it answers.
#pragma once

#include "model/forward/step/step.hpp"

namespace baton::model {

// Asks for the token after `tokens`, in one sequence.
struct HeadQuery {
  // Among the samples of the step that finished last, the one that gave tokens[0].
  int sample = 0;
  std::span<const Token> tokens;        // The sequence's newest token, and then its drafts so far.
  int first_position = 0;               // Of tokens[0].
  std::span<const std::int32_t> pages;  // From position 0 through these tokens.
  std::span<const std::int32_t> state;
  // The guess is sampled as the model would sample that position, with the same random number.
  const Sampling* sampling = nullptr;
  std::uint64_t seed = 0;
  const LogitChanges* changes = nullptr;
};

struct HeadGuess {
  Token token = 0;
  // From 0 to 1. MTP gives its probability for the token, before temperature and logits processors. DSpark
  // gives its estimate that the token is accepted, if the drafts before it are.
  float confidence = 0;

  bool operator==(const HeadGuess&) const = default;
};

}  // namespace baton::model
