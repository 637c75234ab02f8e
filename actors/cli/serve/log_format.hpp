// How a line of the log is written. Whatever a message holds, it stays one line.
#pragma once

#include <spdlog/formatter.h>

#include <memory>
#include <string>

namespace baton::cli {

// `format` is "text" or "json". For journald, a line starts with its priority, and text has no time.
std::unique_ptr<spdlog::formatter> make_formatter(const std::string& format, bool for_journal);

}  // namespace baton::cli
