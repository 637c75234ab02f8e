#include "actors/front/gateway/rechecker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

using namespace std::chrono_literals;

// For all samples that wait. It is 16 MiB.
constexpr std::int64_t most_sampled_tokens = 4 << 20;
constexpr std::size_t most_samples = 1024;
constexpr Duration wait_for_idleness = 250ms;
// For each sample, from its first trial. The longest prompts take minutes even on an idle group.
constexpr Duration longest_case = 30min;
constexpr int opinions_wanted = 3;
// The HTTP edge numbers its requests from 1.
constexpr std::uint64_t first_trial_number = std::uint64_t{1} << 62;

// A grammar counts as the tokens that would take as much memory.
std::int64_t tokens_of(const msg::Answered& sample) {
  return sample.request().prompt().count() + sample.request().max_new_tokens() +
         (sample.request().needs().empty() ? 0 : 64 << 10);
}

// The one group that differs from two or more others, which all agree. Empty if there is none.
std::string odd_one_out(const msg::RecheckerState& state) {
  std::map<std::uint64_t, std::vector<std::string>> camps;
  for (const auto& opinion : state.opinions()) camps[opinion.digest()].push_back(opinion.group());
  if (camps.size() != 2 || state.opinions_size() < opinions_wanted) return {};
  const auto alone = std::ranges::find_if(camps, [](const auto& camp) { return camp.second.size() == 1; });
  return alone == camps.end() ? "" : alone->second.front();
}

}  // namespace

void Rechecker::on(Context& context, const msg::Answered& answered) {
  if (!answered.request().has_recheck()) return add_sample(context, answered);
  note_result(context, answered.groups(0), answered.digest());
}

void Rechecker::on(Context& context, const msg::Ended& ended) {
  // The first answer had no NaN, so this is a difference too.
  if (!ended.overflowed_on().empty()) return note_result(context, ended.overflowed_on(), context.random());
  if (ended.ending().cause() != msg::CAUSE_UNAVAILABLE)
    return context.set_alarm(context.now() + wait_for_idleness);
  if (!state_.to_ask().empty()) {
    state_.mutable_to_ask()->RemoveLast();
  } else if (!state_.has_no_other_group()) {
    state_.set_has_no_other_group(true);
  } else {
    return give_up(context);
  }
  state_.phase() == State::FIRST ? run_trial(context) : judge(context);
}

void Rechecker::on(Context& context, const msg::Alarm&) {
  context.now() < Time(state_.give_up_at()) ? run_trial(context) : give_up(context);
}

void Rechecker::add_sample(Context& context, const msg::Answered& sample) {
  std::int64_t tokens = tokens_of(sample);
  for (const msg::Answered& each : samples_) tokens += tokens_of(each);
  if (samples_.size() == most_samples || (!samples_.empty() && tokens > most_sampled_tokens))
    return state_.mutable_vitals()->set_skipped(state_.vitals().skipped() + 1);
  samples_.push_back(sample);
  if (samples_.size() > 1) return;
  state_.set_give_up_at((context.now() + longest_case).count());
  run_trial(context);
}

void Rechecker::note_result(Context& context, const std::string& group, std::uint64_t digest) {
  if (state_.phase() != State::FIRST) {
    State::Opinion& opinion = *state_.add_opinions();
    opinion.set_group(group);
    opinion.set_digest(digest);
    if (!state_.to_ask().empty()) state_.mutable_to_ask()->RemoveLast();
  } else if (digest != samples_.front().digest()) {
    note_difference(context, group);
  } else {
    state_.mutable_vitals()->set_passed(state_.vitals().passed() + 1);
    keep_as_witness(samples_.front(), group);
    return close_case(context);
  }
  judge(context);
}

// The answer may have come from a damaged page, or have left wrong pages behind.
void Rechecker::note_difference(Context& context, const std::string& group) {
  const msg::Answered& sample = samples_.front();
  *state_.mutable_suspects() = sample.groups();
  if (std::ranges::count(state_.suspects(), group) == 0) state_.add_suspects(group);
  *state_.mutable_to_ask() = state_.suspects();
  state_.set_phase(State::REPEAT);
  state_.set_has_no_other_group(false);

  msg::RecheckVitals& vitals = *state_.mutable_vitals();
  vitals.set_differed(vitals.differed() + 1);
  vitals.set_last_difference_at(context.now().count());
  vitals.set_last_difference(fmt::format("{} was answered by {}, and came out differently on {}",
                                         sample.request().name(), fmt::join(sample.groups(), " and "),
                                         group));
  *vitals.mutable_groups() = state_.suspects();
  context.log(Severity::error, "a recheck found a difference: " + vitals.last_difference());
  if (sample.request().keys().empty()) return;
  msg::FlushCache flush;
  flush.set_keys(sample.request().keys());
  flush.set_storage(true);
  context.send(gateway(context.process()), std::move(flush));
}

// A group that agrees with itself may be wrong every time, so such an answer never replaces one that two
// groups agreed on, and testifies only against that same group. Otherwise the shorter answer is kept.
void Rechecker::keep_as_witness(const msg::Answered& sample, const std::string& rechecked_on) {
  msg::Answered witness = sample;
  if (std::ranges::count(witness.groups(), rechecked_on) == 0) witness.add_groups(rechecked_on);
  const auto known =
      std::ranges::find(*state_.mutable_witnesses(), sample.numerics_id(), &msg::Answered::numerics_id);
  if (known == state_.witnesses().end()) {
    *state_.add_witnesses() = std::move(witness);
  } else if (std::pair(witness.groups_size() == 1, tokens_of(witness)) <
             std::pair(known->groups_size() == 1, tokens_of(*known))) {
    *known = std::move(witness);
  }
}

void Rechecker::judge(Context& context) {
  const bool wants_more = state_.phase() == State::REPEAT && state_.opinions_size() < opinions_wanted &&
                          !state_.has_no_other_group();
  if (!state_.to_ask().empty() || wants_more) return run_trial(context);

  if (state_.phase() == State::WITNESS) {
    std::vector<std::string> wrong;
    for (const auto& opinion : state_.opinions()) {
      if (opinion.digest() != witness()->digest()) wrong.push_back(opinion.group());
    }
    if (wrong.size() == 1 && (witness()->groups_size() > 1 || witness()->groups(0) == wrong.front()))
      blame(context, wrong.front(), "it also changed an answer that had passed a recheck");
    return close_case(context);
  }
  if (const std::string odd = odd_one_out(state_); std::ranges::count(state_.suspects(), odd) > 0) {
    blame(context, odd, "it repeated the difference, and the other groups agreed with each other");
    return close_case(context);
  }
  if (witness() == nullptr || state_.opinions_size() >= opinions_wanted) return close_case(context);
  state_.set_phase(State::WITNESS);
  *state_.mutable_to_ask() = state_.suspects();
  state_.clear_opinions();
  run_trial(context);
}

void Rechecker::blame(Context& context, const std::string& group, const std::string& reason) {
  msg::Blame blame;
  blame.set_group(group);
  blame.set_reason(fmt::format("a recheck of {} differed, {}", samples_.front().request().name(), reason));
  context.send(gateway(context.process()), std::move(blame));
}

void Rechecker::give_up(Context& context) {
  if (state_.phase() == State::FIRST) state_.mutable_vitals()->set_skipped(state_.vitals().skipped() + 1);
  close_case(context);
}

void Rechecker::close_case(Context& context) {
  samples_.pop_front();
  state_.set_phase(State::FIRST);
  state_.clear_suspects();
  state_.clear_to_ask();
  state_.clear_opinions();
  state_.set_has_no_other_group(false);
  state_.set_give_up_at((context.now() + longest_case).count());
  if (!samples_.empty()) run_trial(context);
}

void Rechecker::run_trial(Context& context) {
  const msg::Answered& answer = state_.phase() == State::WITNESS ? *witness() : samples_.front();
  const msg::Submit& original = answer.request();
  state_.set_trials(state_.trials() + 1);
  msg::Submit trial;
  trial.set_request(first_trial_number + state_.trials());
  trial.set_name("a recheck");
  *trial.mutable_prompt() = original.prompt();
  *trial.mutable_options() = original.options();
  *trial.mutable_needs() = original.needs();
  trial.set_seed(original.seed());
  trial.set_max_new_tokens(original.max_new_tokens());
  trial.set_priority(std::numeric_limits<int>::min());
  trial.set_deadline_in(std::max<std::int64_t>(state_.give_up_at() - context.now().count(), 0));

  msg::Recheck& place = *trial.mutable_recheck();
  place.set_numerics_id(answer.numerics_id());
  if (!state_.to_ask().empty()) {
    place.set_on(*state_.to_ask().rbegin());
  } else if (!state_.has_no_other_group()) {
    *place.mutable_avoid() = state_.phase() == State::FIRST ? answer.groups() : state_.suspects();
    for (const auto& opinion : state_.opinions()) place.add_avoid(opinion.group());
  }
  context.send(gateway(context.process()), std::move(trial));
}

const msg::Answered* Rechecker::witness() const {
  const auto found =
      std::ranges::find(state_.witnesses(), samples_.front().numerics_id(), &msg::Answered::numerics_id);
  return found == state_.witnesses().end() ? nullptr : &*found;
}

msg::RecheckerState Rechecker::snapshot() const {
  State state = state_;
  state.mutable_samples()->Assign(samples_.begin(), samples_.end());
  return state;
}

void Rechecker::restore(const msg::RecheckerState& state) {
  state_ = state;
  samples_.assign(state.samples().begin(), state.samples().end());
  state_.clear_samples();
}

msg::Summary Rechecker::summary() const {
  const msg::RecheckVitals& vitals = state_.vitals();
  msg::Summary summary;
  summary.set_state("running");
  summary.set_detail(
      fmt::format("{} waiting, {} passed, {} differed", samples_.size(), vitals.passed(), vitals.differed()));
  *summary.mutable_vitals()->mutable_rechecks() = vitals;
  summary.mutable_vitals()->mutable_rechecks()->set_waiting(static_cast<int>(samples_.size()));
  return summary;
}

}  // namespace baton::actors
