// Formats a survey as text or JSON. The console, the status page and a replay all use these functions.
#pragma once

#include <string>

#include "actors/observe/monitor/history.hpp"
#include "messages/console.pb.h"

namespace baton::monitor {

std::string report_actors(const msg::Survey& survey, bool as_json);
std::string report_nodes(const msg::Survey& survey, bool as_json);
std::string report_why(const msg::Survey& survey, bool as_json);
// Stages, tenants, groups, tiers and live requests. The JSON also has the actors and `why`.
std::string report_status(const msg::Survey& survey, bool as_json);
// That JSON, with the history.
std::string report_status_page(const msg::Survey& survey, const History& history, History::Time now);
// The snapshot of the actor at `path`, which the survey must have inspected. Throws std::runtime_error if the
// survey lacks that snapshot.
std::string report_state(const msg::Survey& survey, const std::string& path);

}  // namespace baton::monitor
