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

// Resumed requests first, then by priority, then each HTTP request's first answer before any further ones,
// then by age.
inline bool goes_before(const msg::Enqueue& left, const msg::Enqueue& right) {
  return std::tuple(right.resumed(), right.priority(), left.is_extra(), left.attempt().request()) <
         std::tuple(left.resumed(), left.priority(), right.is_extra(), right.attempt().request());
}

inline Need need_of(const WaitingRequest& entry) {
  return need_of(entry.request(),
                 {.cached_tokens = entry.cached_tokens(), .shared_pages = entry.shared_pages()});
}

// Whether the request fits only in a KV pool that is away: down, drained or leaving.
inline bool needs_absent_group(const WaitingRequest& entry, const msg::Gate& limits) {
  return entry.request().prompt_tokens() + entry.request().max_new_tokens() > limits.usual_total_tokens() &&
         limits.usual_total_tokens() < limits.max_total_tokens();
}

}  // namespace baton::actors
