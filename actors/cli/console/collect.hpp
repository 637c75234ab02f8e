// Copies the other nodes' traces to this host, each into a subfolder with its node's name.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "actors/cli/console/client.hpp"

namespace baton::actors {

// Returns the reason for each worker whose traces could not be copied.
std::vector<std::string> collect_traces(ConsoleClient& client, const std::filesystem::path& traces);

}  // namespace baton::actors
