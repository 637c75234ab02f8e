// The requests that wait in the admission queue, and the order in which they leave it.
#pragma once

#include <chrono>
#include <tuple>
#include <vector>

#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

using WaitingRequest = msg::AdmissionState::Waiting;
using WaitingRequests = std::vector<WaitingRequest>;  // Sorted by goes_before().

// How often the queue checks whether its requests can still start in time.
inline constexpr Duration sweep_interval = std::chrono::milliseconds(200);

inline const std::string& tenant_of(const WaitingRequest& entry) {
  return entry.request().tenant().name();
}

// The order within one tenant: resumed requests first, then by priority, then each HTTP request's first
// answer before any further ones, then by age.
inline bool goes_before_own(const msg::Enqueue& left, const msg::Enqueue& right) {
  return std::tuple(right.resumed(), right.priority(), left.is_extra(), left.attempt().request()) <
         std::tuple(left.resumed(), left.priority(), right.is_extra(), right.attempt().request());
}

// Between tenants, priority counts only among the requests that are due. With no tenants, every request has
// the same turn.
inline bool goes_before(const WaitingRequest& left, const WaitingRequest& right) {
  const auto place_of = [](const WaitingRequest& entry) {
    const std::int64_t priority = entry.is_due() ? entry.request().priority() : 0;
    return std::tuple(!entry.is_overdue(), !entry.is_due(), -priority, entry.turn());
  };
  return place_of(left) != place_of(right) ? place_of(left) < place_of(right)
                                           : goes_before_own(left.request(), right.request());
}

// An extra answer that its tenant's share entitles to capacity need not leave any to others.
inline Need with_standing(Need need, const WaitingRequest& entry) {
  need.is_due = entry.is_due();
  need.may_displace = entry.may_displace();
  need.is_extra = need.is_extra && !entry.may_displace();
  return need;
}

inline Need need_of(const WaitingRequest& entry) {
  const Reuse reuse{.cached_tokens = entry.cached_tokens(), .shared_pages = entry.shared_pages()};
  return with_standing(need_of(entry.request(), reuse), entry);
}

// Whether the request fits only in a KV pool that is away: down, drained or leaving.
inline bool needs_absent_group(const WaitingRequest& entry, const msg::Gate& limits) {
  return entry.request().prompt_tokens() + entry.request().max_new_tokens() > limits.usual_total_tokens() &&
         limits.usual_total_tokens() < limits.max_total_tokens();
}

}  // namespace baton::actors
