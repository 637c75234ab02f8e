// The findings that say that something computes wrongly: by rechecks, or by the checksums of the weights.
#include <fmt/format.h>

#include "actors/observe/monitor/examination.hpp"

namespace baton::monitor {
namespace {

// A difference is rare, and nobody may be looking when it happens.
constexpr double difference_window_seconds = 600;

void find_blamed_groups(Examination& exam) {
  const msg::Settings& settings = node_vitals(exam.survey).settings();
  for (const msg::Settings::Blamed& blamed : settings.blamed()) {
    const bool is_drained = std::ranges::count(settings.drained_groups(), blamed.group()) > 0;
    exam.findings.push_back(
        {"wrong_bits",
         {blamed.group()},
         fmt::format("Wrong bits: {} computes wrongly, and {}: {}.", blamed.group(),
                     is_drained ? "is drained" : "STILL SERVES, as the last of its role", blamed.reason()),
         fmt::format(
             "Check its hardware, restart its node, and then `undrain {}`. The cache has been flushed.",
             blamed.group())});
  }
}

void find_damaged_weights(Examination& exam) {
  for (const Surveyed* node : all_with(exam.survey, msg::Vitals::kNode)) {
    const msg::NodeVitals& vitals = vitals_of(*node).node();
    if (vitals.weights_damage().empty()) continue;
    exam.findings.push_back(
        {"wrong_bits",
         {path_of(*node)},
         fmt::format("Damaged weights: for {}, {}.", path_of(*node), vitals.weights_damage()),
         "Restart that node, which loads them again, and check its memory."});
  }
}

void find_differences(Examination& exam) {
  for (const Surveyed* rechecker : all_with(exam.survey, msg::Vitals::kRechecks)) {
    const msg::RecheckVitals& vitals = vitals_of(*rechecker).rechecks();
    if (!vitals.has_last_difference_at()) continue;
    const double seconds = seconds_since(*rechecker, vitals.last_difference_at());
    if (seconds > difference_window_seconds) continue;
    exam.findings.push_back(
        {"wrong_bits",
         {vitals.groups().begin(), vitals.groups().end()},
         fmt::format(
             "Wrong bits: a recheck differed {:.0f} s ago: {}. Differences so far: {} in {} rechecks.",
             seconds, vitals.last_difference(), vitals.differed(), vitals.differed() + vitals.passed()),
         "Its cached pages were dropped. If no group is blamed, one of those pages was damaged, or the fault "
         "did not come again, or no third group could decide. If it happens again, check the hardware of "
         "these groups."});
  }
}

}  // namespace

void find_wrong_bits(Examination& exam) {
  for (const auto find : {find_damaged_weights, find_blamed_groups, find_differences}) find(exam);
}

}  // namespace baton::monitor
