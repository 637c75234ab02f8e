// `baton bench`: a load generator for any server with OpenAI's API.
#pragma once

#include "actors/cli/bench/options.hpp"

namespace baton::bench {

// Prints progress and errors to standard error, and the summary to standard output. Returns the exit status.
int run(const Options& options);

}  // namespace baton::bench
