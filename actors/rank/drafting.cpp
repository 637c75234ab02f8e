#include "actors/rank/drafting.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// The cost model can be wrong about a kind of step that it has not seen, and would never learn better if it
// ruled that kind out. So a draft that is this sure is always verified. At worst it takes the time of a row
// of its own.
constexpr double surest_price = 0.9;
// A group's first drafts are what measures their cost, so they are offered cheaply.
constexpr int trial_drafts = 64;
constexpr double trial_price = 0.25;
// Where the pause is longer than this share of a step, the leader bounds the speed with two steps in flight
// too.
constexpr double longest_pause = 0.2;
// A pass that was too slow gets cheaper by this much with each step, until it is tried and measured again.
constexpr double pass_discount = 0.999;

double moved_toward(double mean, double sample) {
  constexpr double remembered_steps = 16;
  return mean + (sample - mean) / remembered_steps;
}

// A cold cache or a busy machine makes a sample long now and then. All that is longer than a step counts the
// same.
double mean_time(double mean, Duration sample, const msg::StepDone& done) {
  return moved_toward(mean, in_seconds(std::min(sample, Duration(done.duration() - done.drafting()))));
}

double highest_price(const msg::DraftingState& state) {
  std::int64_t drafted = 0;
  for (const msg::DraftCount& count : state.counts()) drafted += count.drafted();
  return drafted < trial_drafts ? trial_price : surest_price;
}

}  // namespace

// A step with prompts is bound by arithmetic, so it has no time to spare for drafts. Until the cost model has
// seen batches of several sizes, it knows only what a prompt's token costs.
void Drafting::plan(msg::RunStep& step, Scheduler& scheduler, const StepCost& cost, Time now, bool is_alone) {
  const msg::GroupShape& shape = scheduler.shape();
  if (shape.max_draft_tokens() == 0) return;
  step.set_forgets_answers(state_.forgets_answers());
  state_.set_forgets_answers(false);
  if (is_alone) state_.set_lone_step_sent_at(now.count());

  const StepTerms work = work_of(step);
  const StepTerms each = cost.coefficients();
  const double seconds = each.seconds_for(work);
  if (work.prompt_tokens > 0 || step.rows_size() >= shape.max_verified_tokens() || seconds == 0) return;
  const double token_seconds = std::max(each.decode_tokens, each.prompt_tokens) +
                               each.decode_positions * work.decode_positions / work.decode_tokens;
  msg::DraftPrices& prices = *step.mutable_draft_prices();
  prices.set_token(
      static_cast<float>(std::min(token_seconds / seconds, highest_price(state_) / step.rows_size())));
  prices.set_pass(static_cast<float>(state_.pass_seconds() / seconds));
  prices.set_most_tokens(shape.max_verified_tokens() - step.rows_size());
  if (state_.profit() > std::min(state_.pause_seconds() / seconds, longest_pause))
    scheduler.allow_drafts(step);
}

void Drafting::note(const msg::RunStep& step, const msg::StepDone& done, Time now) {
  if (state_.has_lone_step_sent_at()) {
    const Duration pause = now - Time(state_.lone_step_sent_at()) - Duration(done.duration());
    state_.set_pause_seconds(mean_time(state_.pause_seconds(), std::max(pause, Duration::zero()), done));
    state_.clear_lone_step_sent_at();
  }
  if (!step.has_draft_prices()) return;
  state_.set_seconds(state_.seconds() + in_seconds(Duration(done.drafting())));
  state_.set_profit(moved_toward(state_.profit(), done.draft_profit()));
  state_.set_pass_seconds(
      done.draft_passes() > 0
          ? mean_time(state_.pass_seconds(), Duration(done.drafting()) / done.draft_passes(), done)
          : state_.pass_seconds() * pass_discount);
  for (const msg::DraftCount& added : done.drafts()) {
    auto& counts = *state_.mutable_counts();
    const auto known = std::ranges::find(counts, added.source(), &msg::DraftCount::source);
    msg::DraftCount& total = known != counts.end() ? *known : *counts.Add();
    total.set_source(added.source());
    total.set_drafted(total.drafted() + added.drafted());
    total.set_accepted(total.accepted() + added.accepted());
  }
}

}  // namespace baton::actors
