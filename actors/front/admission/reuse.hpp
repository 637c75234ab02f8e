// How much of a request is cached, or is about to be for another request.
#pragma once

#include <vector>

#include "actors/front/admission/cache_map.hpp"
#include "actors/front/admission/grants.hpp"
#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

// For each group, how much of this request's prompt it would not have to compute.
std::vector<Option> options_for(const msg::Enqueue& request, const GroupRegistry& registry,
                                const CacheMap& caches, const Grants& grants);

// The most that any group would reuse. A prefix shared with a request that waits ahead counts as cached too.
Reuse best_reuse(const msg::Enqueue& request, std::span<const Option> options,
                 std::span<const msg::AdmissionState::Waiting> waiting);

}  // namespace baton::actors
