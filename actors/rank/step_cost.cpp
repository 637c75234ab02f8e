#include "actors/rank/step_cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <vector>

#include "actors/protocol/time.hpp"

namespace baton::actors {
namespace {

constexpr int term_count = 5;
using TermVector = std::array<double, term_count>;
using TermMatrix = std::array<TermVector, term_count>;

// What a term must take off the sum of squared relative errors to be used: an error of 3% to 6% in one
// sample. The positions cost more, because an error in their coefficients grows with a prompt's length.
constexpr TermVector term_penalties{0, 0.001, 0.003, 0.001, 0.003};

// These are in seconds of steps, so an idle group forgets nothing.
constexpr double kind_average_seconds = 2;
constexpr double kind_lifetime_seconds = 600;
constexpr double seconds_between_fits = 0.05;
constexpr int most_kinds = 128;

TermVector as_vector(const StepTerms& terms) {
  return {terms.steps, terms.prompt_tokens, terms.prompt_positions, terms.decode_tokens,
          terms.decode_positions};
}

template <class Numbers>
StepTerms as_terms(const Numbers& numbers, double scale = 1) {
  return {scale * numbers[0], scale * numbers[1], scale * numbers[2], scale * numbers[3], scale * numbers[4]};
}

// Solves the normal equations for the terms whose bits are in `used`. Nothing if the samples cannot tell
// those terms apart, or a coefficient comes out negative.
std::optional<TermVector> solve_for(unsigned used, const TermMatrix& products, TermVector sums) {
  const auto is_used = [used](int term) { return (used >> term & 1U) != 0; };
  TermMatrix rows = products;
  for (int pivot = 0; pivot < term_count; ++pivot) {
    if (!is_used(pivot)) continue;
    if (rows[pivot][pivot] <= 1e-9 * products[pivot][pivot]) return std::nullopt;
    for (int row = 0; row < term_count; ++row) {
      if (row == pivot || !is_used(row)) continue;
      const double factor = rows[row][pivot] / rows[pivot][pivot];
      for (int column = 0; column < term_count; ++column) rows[row][column] -= factor * rows[pivot][column];
      sums[row] -= factor * sums[pivot];
    }
  }
  TermVector solution{};
  for (int term = 0; term < term_count; ++term)
    solution[term] = is_used(term) ? sums[term] / rows[term][term] : 0;
  return std::ranges::min(solution) < 0 ? std::nullopt : std::optional(solution);
}

// Steps are of one kind if their token counts are within a factor of four, and so are their mean positions.
// Steps with different shares of drafts are kept apart too, or a steady batch would never show what a draft
// costs.
std::uint32_t kind_of(const msg::StepDone& done) {
  const StepTerms work = work_of(done);
  std::uint32_t drafts = 0;
  for (const msg::DraftCount& count : done.drafts()) drafts += count.drafted();
  const std::uint32_t draft_class = drafts == 0 ? 0 : 1 + 4 * drafts / done.decode_tokens();
  const auto size_class = [](double size) {
    return (std::bit_width(static_cast<std::uint64_t>(size)) + 1) / 2;
  };
  const auto position_class = [&](double positions, double tokens) {
    return size_class(positions / std::max(tokens, 1.0) / 128);
  };
  return draft_class << 29 | size_class(work.prompt_tokens) << 24 |
         position_class(work.prompt_positions, work.prompt_tokens) << 16 |
         size_class(work.decode_tokens) << 8 | position_class(work.decode_positions, work.decode_tokens);
}

}  // namespace

double StepTerms::seconds_for(const StepTerms& work) const {
  return steps * work.steps + prompt_tokens * work.prompt_tokens + prompt_positions * work.prompt_positions +
         decode_tokens * work.decode_tokens + decode_positions * work.decode_positions;
}

StepTerms work_of(const msg::StepDone& done) {
  return {1, static_cast<double>(done.prompt_tokens()), static_cast<double>(done.prompt_positions()),
          static_cast<double>(done.decode_tokens()), static_cast<double>(done.decode_positions())};
}

StepTerms work_of(const msg::RunStep& step) {
  StepTerms work{.steps = 1};
  for (const msg::Row& row : step.rows()) {
    (row.is_prompt() ? work.prompt_tokens : work.decode_tokens) += row.tokens();
    (row.is_prompt() ? work.prompt_positions : work.decode_positions) +=
        row.tokens() * (row.first_position() + (row.tokens() - 1) / 2.0);
  }
  return work;
}

// With five terms, trying every subset is quicker than any search.
StepTerms fit_step_cost(std::span<const StepSample> samples) {
  TermMatrix products{};
  TermVector sums{};
  for (const StepSample& sample : samples) {
    const TermVector work = as_vector(sample.work);
    for (int row = 0; row < term_count; ++row) {
      const double weighted = sample.weight * work[row] / sample.seconds;
      sums[row] += weighted;
      for (int column = 0; column < term_count; ++column)
        products[row][column] += weighted * work[column] / sample.seconds;
    }
  }
  TermVector best{};
  double best_gain = 0;
  for (unsigned used = 1; used < 1U << term_count; ++used) {
    const std::optional<TermVector> solution = solve_for(used, products, sums);
    if (!solution) continue;
    double gain = 0;  // How much smaller the squared errors are than with no model.
    for (int term = 0; term < term_count; ++term)
      gain += (*solution)[term] * sums[term] - ((used >> term & 1U) != 0 ? term_penalties[term] : 0);
    if (gain <= best_gain) continue;
    best_gain = gain;
    best = *solution;
  }
  return as_terms(best);
}

void StepCost::note(const msg::StepDone& done) {
  const StepTerms work = work_of(done);
  const double seconds = in_seconds(std::max(Duration(done.duration() - done.drafting()), Duration(1)));
  state_.set_busy_seconds(state_.busy_seconds() + seconds);

  if (work.prompt_tokens > 0) {
    const double end = work.prompt_positions / work.prompt_tokens + work.prompt_tokens / 2;
    state_.set_measured_to(std::max(state_.measured_to(), static_cast<int>(end)));
  }

  auto& kinds = *state_.mutable_kinds();
  const auto known = std::ranges::find(kinds, kind_of(done), &msg::StepCostState::Kind::key);
  const bool is_new = known == kinds.end();
  msg::StepCostState::Kind& kind = is_new ? *kinds.Add() : *known;
  kind.set_key(kind_of(done));
  kind.mutable_work()->Resize(term_count, 0);
  const double kept = kind_average_seconds / (kind_average_seconds + seconds);
  for (int term = 0; term < term_count; ++term)
    kind.set_work(term, kept * kind.work(term) + as_vector(work)[term]);
  kind.set_seconds(kept * kind.seconds() + seconds);
  kind.set_last_seen(state_.busy_seconds());

  if (!is_new && state_.busy_seconds() < state_.fitted_at() + seconds_between_fits) return;
  forget_stale_kinds();
  fit();
}

StepTerms StepCost::coefficients() const {
  return state_.coefficients().empty() ? StepTerms() : as_terms(state_.coefficients());
}

int StepCost::largest_chunk() const {
  double tokens = 0;
  for (const auto& kind : state_.kinds()) tokens = std::max(tokens, kind.work(1) / kind.work(0));
  return static_cast<int>(std::lround(tokens));
}

void StepCost::forget_stale_kinds() {
  auto& kinds = *state_.mutable_kinds();
  for (;;) {
    const auto oldest = std::ranges::min_element(kinds, {}, &msg::StepCostState::Kind::last_seen);
    if (kinds.size() <= most_kinds && state_.busy_seconds() - oldest->last_seen() < kind_lifetime_seconds)
      return;
    kinds.erase(oldest);
  }
}

// The kinds that run now weigh most, so the model follows a device that slows down. The others keep enough
// weight to fix the terms that the current steps say nothing about.
void StepCost::fit() {
  std::vector<StepSample> samples;
  for (const auto& kind : state_.kinds()) {
    const double steps = kind.work(0);
    const double recency =
        kind_average_seconds / (kind_average_seconds + state_.busy_seconds() - kind.last_seen());
    samples.push_back({.work = as_terms(kind.work(), 1 / steps),
                       .seconds = kind.seconds() / steps,
                       .weight = (0.1 + recency) * steps / (steps + 1)});
  }
  const TermVector coefficients = as_vector(fit_step_cost(samples));
  state_.mutable_coefficients()->Assign(coefficients.begin(), coefficients.end());
  state_.set_fitted_at(state_.busy_seconds());
}

}  // namespace baton::actors
