// How much of a request is cached, or is about to be for another request.
#pragma once

#include <map>
#include <vector>

#include "actors/front/admission/cache_map.hpp"
#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

using Grants = std::map<msg::Attempt, msg::AdmissionState::Grant>;

// What each of the groups would spare this request.
std::vector<Option> options_for(const msg::Enqueue& request, std::span<const Capacity> groups,
                                const CacheMap& caches, const Grants& grants);

// The most that any would, or a request that waits ahead of it with the same prefix.
Reuse best_reuse(const msg::Enqueue& request, std::span<const Option> options,
                 std::span<const msg::AdmissionState::Waiting> waiting);

}  // namespace baton::actors
