// Measures a group's recent prefill rate and decode step time, for the metrics and for the forecast of when
// decode will have capacity. step_cost.hpp predicts the time of prompts.
#pragma once

#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

inline int prompt_tokens_in(const msg::RunStep& step) {
  int tokens = 0;
  for (const msg::Row& row : step.rows()) tokens += row.is_prompt() ? row.tokens() : 0;
  return tokens;
}

// Once its rows have the drafts that were accepted.
inline double tokens_per_stream(const msg::RunStep& step) {
  double tokens = 0;
  for (const msg::Row& row : step.rows()) tokens += row.is_prompt() ? 1 : row.tokens();
  return tokens / step.rows_size();
}

// A step that both prefills and decodes counts in full for both measures, since each kind of row waits for
// the whole step.
inline void note_step(msg::PaceState& pace, const msg::RunStep& step, Duration duration) {
  constexpr double memory_seconds = 2;
  const double seconds = in_seconds(duration);
  const double kept = memory_seconds / (memory_seconds + seconds);
  if (const int tokens = prompt_tokens_in(step); tokens > 0) {
    pace.set_prompt_tokens(kept * pace.prompt_tokens() + tokens);
    pace.set_prompt_seconds(kept * pace.prompt_seconds() + seconds);
  }
  if (!step.rows(0).is_prompt()) {  // Rows that decode come first.
    pace.set_decode_steps(kept * pace.decode_steps() + 1);
    pace.set_decode_seconds(kept * pace.decode_seconds() + seconds);
    pace.set_stream_tokens(kept * pace.stream_tokens() + tokens_per_stream(step));
  }
}

inline void report_pace(const msg::PaceState& pace, msg::GroupLoad& load) {
  if (pace.prompt_seconds() > 0) load.set_prefill_rate(pace.prompt_tokens() / pace.prompt_seconds());
  if (pace.decode_steps() == 0) return;
  load.set_step_seconds(pace.decode_seconds() / pace.decode_steps());
  load.set_tokens_per_step(pace.stream_tokens() / pace.decode_steps());
}

}  // namespace baton::actors
