// Remembers the pairs of nodes between which a hand-off has failed, so that only one request at a time loses
// handoff_timeout to a network that is cut between them.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/time.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Cuts {
 public:
  // Within one node, a hand-off fails only with one of its ranks.
  void note_handoff(const msg::GroupShape& from, const msg::GroupShape& to, bool arrived, Time now) {
    std::erase_if(cuts_, [&](const Cut& cut) { return is_between(cut, from, to); });
    if (arrived || from.node() == to.node()) return;
    Cut& cut = cuts_.emplace_back();
    cut.set_from_node(from.node());
    cut.set_to_node(to.node());
    cut.set_avoid_until((now + between_trials).count());
    cut.add_groups(from.name());
    cut.add_groups(to.name());
  }

  // A request that is given a pair whose time is up tests that pair. The others go on avoiding it.
  void note_admission(const msg::GroupShape& from, const msg::GroupShape& to, Time now) {
    for (Cut& cut : cuts_) {
      if (is_between(cut, from, to)) cut.set_avoid_until((now + between_trials).count());
    }
  }

  // The failure may have been that of a group which has now been restarted.
  void forget(const std::string& node) {
    std::erase_if(cuts_, [&](const Cut& cut) { return cut.from_node() == node || cut.to_node() == node; });
  }

  std::vector<std::pair<std::string, std::string>> avoided(Time now) const {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (const Cut& cut : cuts_) {
      if (now < Time(cut.avoid_until())) pairs.emplace_back(cut.from_node(), cut.to_node());
    }
    return pairs;
  }

  void report(msg::QueueVitals& vitals) const {
    for (const Cut& cut : cuts_) {
      msg::QueueVitals::Cut& reported = *vitals.add_cuts();
      *reported.mutable_groups() = cut.groups();
      reported.set_avoid_until(cut.avoid_until());
    }
  }

  void save(msg::AdmissionState& state) const { state.mutable_cuts()->Assign(cuts_.begin(), cuts_.end()); }
  void restore(const msg::AdmissionState& state) { cuts_.assign(state.cuts().begin(), state.cuts().end()); }

 private:
  using Cut = msg::AdmissionState::Cut;

  static constexpr Duration between_trials = std::chrono::seconds(30);

  static bool is_between(const Cut& cut, const msg::GroupShape& from, const msg::GroupShape& to) {
    return cut.from_node() == from.node() && cut.to_node() == to.node();
  }

  std::vector<Cut> cuts_;
};

}  // namespace baton::actors
