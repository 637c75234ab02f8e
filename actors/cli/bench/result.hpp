// The records of a `baton bench` run. Times are in seconds from the run's start.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "actors/cli/bench/options.hpp"

namespace baton::bench {

enum class Outcome { completed, refused, unavailable, rejected, gave_up, broken, failed, interrupted };

struct OutcomeNames {
  Outcome outcome;
  const char* key;    // In JSON.
  const char* label;  // For people.
};

// In the order of the enum.
inline constexpr std::array<OutcomeNames, 8> outcomes = {{
    {Outcome::completed, "completed", "completed"},
    {Outcome::refused, "refused", "refused (429)"},
    {Outcome::unavailable, "unavailable", "unavailable (503)"},
    {Outcome::rejected, "rejected", "rejected (4xx)"},
    {Outcome::gave_up, "gave_up", "gave up"},
    {Outcome::broken, "broken", "broken"},
    {Outcome::failed, "failed", "failed"},
    {Outcome::interrupted, "interrupted", "interrupted"},
}};

inline const OutcomeNames& names_of(Outcome outcome) {
  return outcomes[static_cast<std::size_t>(outcome)];
}

// One value for each outcome.
template <typename Value>
struct ByOutcome {
  std::array<Value, outcomes.size()> values{};

  Value& operator[](Outcome outcome) { return values[static_cast<std::size_t>(outcome)]; }
  const Value& operator[](Outcome outcome) const { return values[static_cast<std::size_t>(outcome)]; }
};

struct Usage {
  int prompt_tokens = 0;
  int output_tokens = 0;
  int cached_tokens = 0;
};

// One HTTP request. A client sends one for each turn, and one more for each retry.
struct Try {
  int client = 0;
  int turn = 1;
  int attempt = 1;
  int asked_prompt_tokens = 0;  // Including the earlier turns.
  int asked_output_tokens = 0;

  double first_planned = 0;  // When the turn's first attempt was planned.
  double planned = 0;
  double sent = 0;
  std::optional<double> first_token;
  double ended = 0;

  Outcome outcome = Outcome::interrupted;
  int status = 0;  // 0: there was no status line.
  std::optional<double> retry_after;
  std::string id;
  std::string finish_reason;
  std::string error;
  Usage usage;
  bool usage_is_estimated = false;  // The server sent no usage, so a word or an event counts as a token.

  bool is_refusal() const { return outcome == Outcome::refused || outcome == Outcome::unavailable; }
};

struct Result {
  std::string title;
  std::string url;
  std::string model;
  std::vector<Phase> phases;
  double seconds = 0;  // Until both the arrivals and the last try had ended.
  bool interrupted = false;
  std::vector<Try> tries;          // In the order in which they were sent.
  std::vector<double> token_gaps;  // Between the events of each stream that carry text.
};

}  // namespace baton::bench
