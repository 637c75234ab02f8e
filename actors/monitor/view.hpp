// Ways to read a survey.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "actors/protocol.hpp"
#include "actors/runtime/context.hpp"

namespace baton::monitor {

using Surveyed = msg::SurveyedActor;

inline const std::string& path_of(const Surveyed& actor) {
  return actor.child().address().path();
}

inline const msg::Vitals& vitals_of(const Surveyed& actor) {
  return actor.summary().vitals();
}

inline bool is_unresponsive(const Surveyed& actor) {
  return !actor.has_summary() && actor.child().state().empty();
}

// Since a time on the actor's own clock.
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

// An empty one if there is none, or it did not answer.
inline const Surveyed& one_with(const msg::Survey& survey, msg::Vitals::OfCase kind) {
  const auto found = all_with(survey, kind);
  return found.empty() ? Surveyed::default_instance() : *found.front();
}

// What the gateway has counted in the last so many seconds.
class Lately {
 public:
  using Counts = msg::RequestVitals::Counts;

  Lately(const Surveyed& gateway, double seconds)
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

 private:
  const Counts& now_;
  const Counts* before_;
};

// Over the last ten seconds.
struct SglangRates {
  double output_tokens = 0;  // A second.
  double cache_hits = 0;     // As a share of the prompts' tokens.
};

inline SglangRates sglang_rates(const Surveyed& gateway) {
  using Counts = Lately::Counts;
  constexpr double seconds = 10;
  const Lately lately(gateway, seconds);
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

}  // namespace baton::monitor
