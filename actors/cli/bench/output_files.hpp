// The files that a run leaves. Both functions throw with a message for the user.
#pragma once

#include <string>

#include "actors/cli/bench/options.hpp"

namespace baton::bench {

// Refuses a path that cannot be written, or that another flag also names. Leaves every file as it was.
void check_output_files(const Options& options);

void write_file(const std::string& path, const std::string& content);

}  // namespace baton::bench
