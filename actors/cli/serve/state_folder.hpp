// A cluster's state_dir: a lock, which also names the running node, the config that it runs, and the sockets
// of its processes.
#pragma once

#include <filesystem>

#include "config/config.hpp"
#include "messages/base.pb.h"

namespace baton::cli {

std::filesystem::path socket_folder(const std::filesystem::path& state_dir);
std::filesystem::path trace_folder(const std::filesystem::path& state_dir);

// Each of these functions takes the config as one node sees it.

// Locks the folder until this process ends, and returns the new node's name. Throws if a running cluster has
// the folder.
msg::Process claim_state_folder(const config::Config& config);

bool is_running(const config::Config& config);
// Throws if no node runs there.
msg::Process running_node(const config::Config& config);

// Keeps a copy of the config that the node runs, without its keys, for when the file itself has a mistake.
void save_running_config(const config::Config& config, std::string_view text);
// For all nodes: the config in this file, or if that has a mistake, the one that some node of it runs here.
config::Config load_config_or_running(const std::filesystem::path& file);

}  // namespace baton::cli
