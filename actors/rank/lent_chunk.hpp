// Sizes the chunks of a decode group that lends its time to prefill, so that its streams keep within
// max_token_gap.
#pragma once

#include <algorithm>
#include <optional>

#include "actors/protocol/prefill_cost.hpp"
#include "actors/rank/scheduler.hpp"
#include "actors/rank/step_cost.hpp"

namespace baton::actors {

// The cost of prompt tokens in a step that also holds the sequences which decode now.
inline msg::PrefillCost prefill_cost(const Scheduler& scheduler, const StepCost& model) {
  StepTerms decoding{.steps = 1};
  for (const auto& [attempt, sequence] : scheduler.sequences()) {
    if (!sequence.decodes()) continue;
    decoding.decode_tokens += 1;
    decoding.decode_positions += sequence.planned;
  }
  const StepTerms coefficients = model.coefficients();
  msg::PrefillCost cost;
  cost.set_step(coefficients.seconds_for(decoding));
  cost.set_token(coefficients.prompt_tokens);
  cost.set_position(coefficients.prompt_positions);
  cost.set_measured_to(model.measured_to());
  return cost;
}

// The most prompt tokens for a step that starts now. Nothing unless the group is prefilling a lent prompt.
inline std::optional<int> lent_chunk(const Scheduler& scheduler, const StepCost& model, int chunk_tokens,
                                     Time now) {
  Duration gap{};
  int position = 0;
  Time last_token_at = now;  // A stream that has just been handed off has been waiting since its first token.
  for (const auto& [attempt, sequence] : scheduler.sequences()) {
    if (sequence.decodes())
      last_token_at = std::min(last_token_at, sequence.awaits_decode_since.value_or(now));
    if (!sequence.prefills()) continue;
    gap = std::max(gap, sequence.max_token_gap);
    position = std::max(position, sequence.planned);
  }
  if (gap == Duration::zero()) return std::nullopt;

  // Even streams that need the whole gap leave a prompt this much, so that what was admitted finishes.
  const int least = std::max(chunk_tokens / 32, 1);
  // The model is not trusted far beyond the steps that it has measured.
  const int most = std::clamp(2 * model.largest_chunk(), least, chunk_tokens);
  const msg::PrefillCost cost = prefill_cost(scheduler, model);
  const double step =
      std::min(lent_step_seconds(cost, gap), planned_gap_seconds(gap) - in_seconds(now - last_token_at));
  const double spare = step - cost.step();
  const double seconds_a_token = token_seconds(cost, 1, position + most / 2);
  if (spare <= least * seconds_a_token) return least;
  return spare >= most * seconds_a_token ? most : static_cast<int>(spare / seconds_a_token);
}

}  // namespace baton::actors
