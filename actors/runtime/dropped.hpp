// Logs and counts the messages that this process cannot use. Only another version of baton, or a bug, sends
// such a message. Safe from any thread.
#pragma once

#include <cstdint>
#include <string>

namespace baton::actors {

// For a message to `path` of a type that is unknown, does not parse, or is not in the inbox there. A type's
// first drop is logged, and then its 10th, its 100th and so on.
void note_dropped(const std::string& type, const std::string& path);

std::int64_t dropped_messages();

}  // namespace baton::actors
