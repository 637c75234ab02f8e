// The rules of a config that has [[node]] tables, and one node's part of it. Each call throws ConfigError.
#pragma once

#include <string_view>

#include "config/config.hpp"

namespace baton::config {

// Checks the nodes against each other and the groups, and gives every group its node.
void settle_nodes(Config& config);

// Judges only by how the host is written, without resolving it.
bool is_loopback(const std::string& host);

// The name of the node that is named like this host. Empty if none is.
std::string node_of_this_host(const Config& config);

// The config as that node sees it: with its own groups, and a state_dir of its own. An empty name is for a
// config that has no [[node]], which stays as it is.
Config for_node(Config config, std::string_view name);

}  // namespace baton::config
