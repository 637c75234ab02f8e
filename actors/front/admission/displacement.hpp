// Displacement: when the groups are full, a tenant that holds less than its share gets capacity by having
// requests of a tenant that holds more preempted. Those go back to the queue, and lose time but no token.
#pragma once

#include <vector>

#include "actors/front/admission/grants.hpp"
#include "actors/front/admission/shares.hpp"

namespace baton::actors {

// The attempts to preempt so that this request fits on some group. None if it will fit once the requests that
// are already leaving have gone, or if fairness allows too few. There is one option for each group that is
// up.
std::vector<msg::Attempt> choose_victims(const WaitingRequest& entry, std::span<const Option> options,
                                         const Shares& shares, std::span<const Capacity> groups,
                                         const Grants& grants);

}  // namespace baton::actors
