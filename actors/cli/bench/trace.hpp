// Reads workload traces: Mooncake's JSON lines and Azure's CSV.
#pragma once

#include <string>
#include <vector>

#include "actors/cli/bench/workload.hpp"

namespace baton::bench {

// Each of Mooncake's `hash_ids` stands for this many tokens.
inline constexpr int trace_block_tokens = 512;

// At least one row, in order of time, with the first at 0. Throws with the file, the line and the cause.
std::vector<Arrival> read_trace(const std::string& path);

}  // namespace baton::bench
