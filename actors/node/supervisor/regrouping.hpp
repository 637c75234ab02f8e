// Chooses the order in which a node changes its groups to those of a new config.
#pragma once

#include <optional>
#include <vector>

#include "messages/state.pb.h"

namespace baton::actors {

// The next change, or nothing if the groups match the lineup. Capacity is added before any is taken away, as
// far as memory allows.
std::optional<msg::GroupChange> next_change(const std::vector<msg::GroupShape>& running,
                                            const msg::Lineup& lineup);

// For a lineup that is given up: the next group to bring back, of those that were removed to make room for an
// heir that does not run. Memory may not hold them all, so one whose role is missing goes first.
std::optional<msg::GroupChange> next_return(const std::vector<msg::GroupShape>& running,
                                            const std::vector<msg::GroupChange>& removals,
                                            const msg::Lineup& lineup);

bool asks_for(const msg::Lineup& lineup, const msg::GroupShape& shape);

inline const std::string& name_of_group(const msg::GroupChange& change) {
  return change.has_to() ? change.to().name() : change.from().name();
}

}  // namespace baton::actors
