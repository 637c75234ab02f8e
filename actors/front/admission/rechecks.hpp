// Where a recheck runs. It never waits in the admission queue, and takes only a group that has nothing to do.
#pragma once

#include <variant>

#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

// The group, or else the ending that msg::Recheck describes. `is_calm` is whether no request waits for
// admission.
std::variant<Option, msg::Ending> place_recheck(const msg::Enqueue& request, std::span<const Capacity> groups,
                                                bool is_calm);

}  // namespace baton::actors
