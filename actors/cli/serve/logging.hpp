// The log: standard error, each line under the name of its process.
//
// A separate thread writes the log. If the log's reader stalls, the oldest lines are lost and no request is
// held up.
#pragma once

#include <string>

namespace baton::cli {

void start_logging(const std::string& process, const std::string& format);

// Waits for what was logged so far to be written, for a second at most.
void flush_log();

}  // namespace baton::cli
