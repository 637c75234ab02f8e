// The log: standard error, each line under the name of its process.
//
// A thread of its own writes it, so a reader that stalls costs the oldest lines and holds up no request.
#pragma once

#include <string>

namespace baton::cli {

void start_logging(const std::string& process, const std::string& format);

// Waits for what was logged so far to be written, for a second at most.
void flush_log();

}  // namespace baton::cli
