#include "actors/front/gateway/timeline.hpp"

#include <algorithm>

#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

// From a submission until its room reports.
constexpr const char* submitting = "submitting";

msg::StageChange& add_change(msg::OpenRequest& open, Time now) {
  msg::StageChange& change = *open.add_stages();
  change.set_after(now.count() - open.arrived_at());
  return change;
}

bool has_space_for_stage(const msg::OpenRequest& open) {
  return open.request().is_traced() && open.stages_size() < most_stage_changes;
}

std::string_view setback_before(const msg::Progress& progress) {
  if (!progress.failed_handoff().empty()) return "failed_handoff";
  if (progress.after_failure()) return "failure";
  if (progress.after_displacement()) return "displacement";
  if (progress.after_preemption()) return "preemption";
  return progress.lookup_cut_short() ? "slow_lookup" : "";
}

http::Timeline::Stage stage_from(const msg::StageChange& change) {
  const Duration from(change.after());
  if (!change.has_progress()) return {.name = submitting, .from = from, .setback = "lost_coordinator"};
  const msg::Progress& progress = change.progress();
  return {.name = stage_name(progress.stage()),
          .from = from,
          .attempt = progress.attempt(),
          .groups = {progress.groups().begin(), progress.groups().end()},
          .setback = setback_before(progress)};
}

}  // namespace

void note_stage(msg::OpenRequest& open, const msg::Progress& progress, Time now) {
  if (has_space_for_stage(open)) *add_change(open, now).mutable_progress() = progress;
}

void note_lost_coordinator(msg::OpenRequest& open, Time now) {
  if (has_space_for_stage(open)) add_change(open, now);
}

void hand_over_stages(msg::OpenRequest& open, msg::Ended& ended, Time now) {
  if (!open.request().is_traced()) return;
  add_change(open, now);
  ended.mutable_stages()->Swap(open.mutable_stages());
}

http::Timeline timeline_of(const msg::Ended& ended) {
  const msg::Cause cause = ended.ending().cause();
  http::Timeline timeline{
      .cause = cause_name(cause), .reason = ended.ending().reason(), .is_complete = is_complete(cause)};
  timeline.stages.reserve(ended.stages_size());
  timeline.stages.push_back({.name = submitting});
  for (int index = 0; index < ended.stages_size(); ++index) {
    const msg::StageChange& change = ended.stages(index);
    timeline.duration = timeline.stages.back().to = Duration(change.after());
    timeline.attempts = std::max(timeline.attempts, change.progress().attempt());
    if (index + 1 < ended.stages_size()) timeline.stages.push_back(stage_from(change));
  }
  if (ended.stages_size() > most_stage_changes) {
    http::Timeline::Stage& last = timeline.stages.back();
    last = {.name = "further_stages", .from = last.from, .to = last.to};
  }
  return timeline;
}

}  // namespace baton::actors
