// The interface of a drafter, which guesses a sequence's next tokens.
//
// A guess cannot change an answer, because the model verifies it. But every rank of a group runs its own
// drafters, and all must run the same step. So a guess may depend on tokens and on the order of calls, and
// never on a clock.
#pragma once

#include <optional>
#include <span>

#include "model/speculation/sequence.hpp"

namespace baton::model {

struct Guess {
  Token token = 0;
  float confidence = 0;  // The drafter's own estimate of the chance that it is right.
};

// Asks for the token after `tokens`.
struct DraftQuery {
  const Sequence* sequence = nullptr;
  std::span<const Token> tokens;          // The start of the sequence's tokens.
  int drafts = 0;                         // How many of the last of them are only guesses.
  const LogitChanges* changes = nullptr;  // For the token that is asked for.
  std::optional<Guess> guess;             // The answer, if the drafter has one.

  std::span<const Token> known() const { return tokens.first(tokens.size() - drafts); }
};

class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual DraftSource source() const = 0;
  // A sequence's known tokens never become fewer from one call to the next.
  virtual void guess(std::span<DraftQuery> queries) = 0;
  // The model has sampled this token where the query asked for one.
  virtual void learn(const DraftQuery& /*query*/, Token /*sampled*/) {}
  // The sequence has ended, and has neither drafts nor pending tokens.
  virtual void close(const Sequence& sequence) = 0;
};

// A drafter that runs a model, so that a guess takes a noticeable part of a step's time. For one step it is
// asked first with no drafts, and then with one more draft each time, about some of the same sequences in the
// same order.
class ModelDrafter : public Drafter {
 public:
  // Captures its CUDA graphs. Call it before the first guess.
  virtual void warm_up() {}
  // For a sequence that has this many drafts already.
  virtual bool can_guess(const Sequence& sequence, int drafts) const = 0;
  // What it would cost to read the tokens that it has not seen, as a number of drafts to verify.
  virtual double backlog_cost(const Sequence& /*sequence*/) const { return 0; }
  // How many calls of guess() one pass of its model serves.
  virtual int drafts_per_pass() const { return 1; }
  // Whether the last call of guess() also read a backlog of tokens, and so took longer than usual.
  virtual bool had_backlog() const { return false; }
};

}  // namespace baton::model
