// Turns the host pools of SGLang's ranks into baton's one pool for each host.
#pragma once

#include <functional>

#include "actors/cli/import/groups.hpp"

namespace baton::sglang {

// The bytes of each group's KV pool, over all its ranks and replicas. None if they cannot be known.
using MeasurePools = std::function<std::vector<double>()>;

// The [hicache] table, commented out if its size cannot be known. Empty if no server has a host cache. If a
// host's servers had a smaller cache than the largest host's, that host gets its own size in `nodes`, which
// has a table for each host.
std::string hicache_text(std::vector<Group>& groups, std::vector<Table>& nodes,
                         const MeasurePools& measure_pools, std::vector<std::string>& warnings);

}  // namespace baton::sglang
