// A run as JSON. docs/bench.md lists the fields.
#pragma once

#include <string>

#include "actors/cli/bench/summary.hpp"

namespace baton::bench {

std::string result_json(const Result& result, const Summary& summary);

// Reads back what a plot needs: the title, the phases, and the times, outcome and tokens of each try.
// Throws, with a message for the user, if the file is anything else.
Result read_result(const std::string& path);

}  // namespace baton::bench
