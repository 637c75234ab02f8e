// Draws runs side by side, on shared axes: what was sent and its fate, the goodput, and the waits.
#pragma once

#include <span>
#include <string>

#include "actors/cli/bench/result.hpp"

namespace baton::bench {

// A self-contained SVG, with a column for each run.
std::string plot_svg(std::span<const Result> results);

}  // namespace baton::bench
