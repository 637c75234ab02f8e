// Tells systemd, if it started the node, when the cluster first serves, and feeds its watchdog.
#pragma once

#include "actors/observe/monitor/surveyor.hpp"

namespace baton::cli {

// Returns at once. The watchdog is fed only while the node's actors answer: they watch everything else.
void report_to_systemd(monitor::Surveyor& surveyor);

}  // namespace baton::cli
