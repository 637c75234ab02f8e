// Helpers that read a survey: they find actors, and add up their figures.
#pragma once

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"

namespace baton::monitor {

using Surveyed = msg::SurveyedActor;

inline std::string path_of(const Surveyed& actor) {
  return actors::unique_path(actor.child().address());
}

inline const msg::Vitals& vitals_of(const Surveyed& actor) {
  return actor.summary().vitals();
}

inline bool is_unresponsive(const Surveyed& actor) {
  return !actor.has_summary() && actor.child().state().empty();
}

// `time` is on the actor's own clock.
inline double seconds_since(const Surveyed& actor, std::int64_t time) {
  return actors::in_seconds(actors::Duration(actor.traffic().now() - time));
}

inline std::vector<const Surveyed*> all_with(const msg::Survey& survey, msg::Vitals::OfCase kind) {
  std::vector<const Surveyed*> found;
  for (const Surveyed& actor : survey.actors()) {
    if (vitals_of(actor).of_case() == kind) found.push_back(&actor);
  }
  return found;
}

// The first actor with this kind of vitals. An empty entry if there is no such actor, or it did not answer.
inline const Surveyed& one_with(const msg::Survey& survey, msg::Vitals::OfCase kind) {
  const auto found = all_with(survey, kind);
  return found.empty() ? Surveyed::default_instance() : *found.front();
}

// The vitals of the node that took the survey.
inline const msg::NodeVitals& node_vitals(const msg::Survey& survey) {
  return vitals_of(one_with(survey, msg::Vitals::kNode)).node();
}

// Whether the node's last reload was begun, and then a group did not start.
inline bool has_failed_reload(const msg::NodeVitals& node) {
  return !node.last_reload().error().empty() && !node.last_reload().applied().empty();
}

// Whether a node that does not coordinate took the survey, which then shows that node alone.
inline bool is_of_a_worker(const msg::Survey& survey) {
  return one_with(survey, msg::Vitals::kNode).has_summary() && !node_vitals(survey).coordinates();
}

inline const auto& workers_in(const msg::Survey& survey) {
  return vitals_of(one_with(survey, msg::Vitals::kRoster)).roster().workers();
}

// The groups that compute with each numerics id.
inline std::map<std::string, std::vector<std::string>> groups_by_numerics(const msg::Survey& survey) {
  std::map<std::string, std::vector<std::string>> groups;
  for (const Surveyed* leader : all_with(survey, msg::Vitals::kGroup))
    groups[vitals_of(*leader).group().numerics_id()].emplace_back(
        actors::group_of(leader->child().address().process()));
  return groups;
}

// The groups whose start-up check found that batching changes a token's bits, each with the kind of step that
// changed them.
inline std::map<std::string, std::string> batch_variances(const msg::Survey& survey) {
  std::map<std::string, std::string> groups;
  for (const Surveyed* executor : all_with(survey, msg::Vitals::kDevice)) {
    const std::string& step = vitals_of(*executor).device().batch_variance();
    if (!step.empty()) groups.emplace(actors::group_of(executor->child().address().process()), step);
  }
  return groups;
}

// The cache tiers' figures, summed over all hosts.
inline msg::TierVitals all_tiers(const msg::Survey& survey) {
  msg::TierVitals sum;
  for (const Surveyed* manager : all_with(survey, msg::Vitals::kTiers)) {
    const msg::TierVitals& tiers = vitals_of(*manager).tiers();
    sum.set_host_pages(sum.host_pages() + tiers.host_pages());
    sum.set_host_capacity(sum.host_capacity() + tiers.host_capacity());
    sum.set_storage_capacity(sum.storage_capacity() + tiers.storage_capacity());
    sum.set_pages_to_write(sum.pages_to_write() + tiers.pages_to_write());
  }
  return sum;
}

// How much the gateway's counts have grown in the last `seconds` seconds.
class RecentCounts {
 public:
  using Counts = msg::RequestVitals::Counts;

  RecentCounts(const Surveyed& gateway, double seconds)
      : now_(vitals_of(gateway).requests().counts()), before_(&now_) {
    const auto& history = vitals_of(gateway).requests().history();
    const auto first = std::ranges::find_if(
        history, [&](const auto& earlier) { return seconds_since(gateway, earlier.at()) <= seconds; });
    if (first != history.end()) before_ = &first->counts();
  }

  template <class Number>
  Number operator()(Number (Counts::*count)() const) const {
    return (now_.*count)() - (before_->*count)();
  }

  const Counts& before() const { return *before_; }

 private:
  const Counts& now_;
  const Counts* before_;
};

// Two rates that SGLang reports, over the last ten seconds.
struct SglangRates {
  double output_tokens = 0;  // Tokens a second.
  double cache_hits = 0;     // As a share of the prompts' tokens.
};

inline SglangRates sglang_rates(const Surveyed& gateway) {
  using Counts = RecentCounts::Counts;
  constexpr double seconds = 10;
  const RecentCounts lately(gateway, seconds);
  const double cached =
      lately(&Counts::device_tokens) + lately(&Counts::host_tokens) + lately(&Counts::storage_tokens);
  return {.output_tokens = static_cast<double>(lately(&Counts::output_tokens)) / seconds,
          .cache_hits = cached / std::max<double>(lately(&Counts::prompt_tokens), 1)};
}

// The requests that are in one stage.
struct Backlog {
  int requests = 0;
  double oldest_seconds = 0;
  std::vector<std::string> groups_of_oldest;
};

inline Backlog backlog_in(const Surveyed& gateway, msg::RequestStage stage) {
  Backlog backlog;
  for (const auto& request : vitals_of(gateway).requests().live()) {
    if (request.stage() != stage) continue;
    backlog.requests += 1;
    if (seconds_since(gateway, request.since()) <= backlog.oldest_seconds) continue;
    backlog.oldest_seconds = seconds_since(gateway, request.since());
    backlog.groups_of_oldest.assign(request.groups().begin(), request.groups().end());
  }
  return backlog;
}

inline Backlog backlog_in(const Surveyed& gateway, msg::GatewayStage stage) {
  const msg::RequestVitals& vitals = vitals_of(gateway).requests();
  const auto& waits = vitals.gateway().waits();
  const auto wait = std::ranges::find(waits, stage, &msg::GatewayLoad::Wait::stage);
  if (wait == waits.end()) return {};
  return {wait->requests(), seconds_since(gateway, vitals.gateway_at() - wait->longest())};
}

}  // namespace baton::monitor
