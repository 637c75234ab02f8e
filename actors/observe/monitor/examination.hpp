// What the parts of `why` share: the survey, and the findings so far. findings.cpp says in which order they
// look.
#pragma once

#include <string>
#include <vector>

#include "actors/observe/monitor/findings.hpp"
#include "actors/observe/monitor/gateways.hpp"
#include "actors/observe/monitor/view.hpp"

namespace baton::monitor {

inline constexpr double window_seconds = 10;
inline constexpr double long_wait_seconds = 1;
// A request that has made no progress for this long is named, even if nothing else is wrong.
inline constexpr double stalled_seconds = 5;

using Counts = RecentCounts::Counts;

struct Examination {
  const msg::Survey& survey;
  const Surveyed gateway = all_gateways(survey);
  const msg::RequestVitals& requests = vitals_of(gateway).requests();
  RecentCounts lately{gateway, window_seconds};
  std::vector<Finding> findings;
};

inline std::string group_name(const Surveyed& rank) {
  return std::string(actors::group_of(rank.child().address().process()));
}

// In broken_parts.cpp.
void find_missing_nodes(Examination& exam);
void find_frozen(Examination& exam);
void find_restarts(Examination& exam);
void find_drained(Examination& exam);
void find_stuck_steps(Examination& exam);
void find_slow_ranks(Examination& exam);
void find_failed_handoffs(Examination& exam);
void find_slow_handoff(Examination& exam);
void find_slow_storage(Examination& exam);
void find_overflows(Examination& exam);
void find_election_trouble(Examination& exam);

// In wrong_bits.cpp.
void find_wrong_bits(Examination& exam);

// In bottlenecks.cpp.
void find_saturated_front(Examination& exam);
void find_overload(Examination& exam);
void find_gateway_overload(Examination& exam);
void find_lack_of_memory(Examination& exam);

// In tenants.cpp.
void find_flooding_tenant(Examination& exam);
void find_limited_tenants(Examination& exam);

// In symptoms.cpp.
void find_impatience(Examination& exam);
void find_slow_clients(Examination& exam);
void find_unserved(Examination& exam);
void find_long_wait(Examination& exam);

}  // namespace baton::monitor
