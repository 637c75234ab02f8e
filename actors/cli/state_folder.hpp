// A cluster's state_dir: a lock, which also names the running node, and the sockets of its processes.
#pragma once

#include <filesystem>

#include "messages/base.pb.h"

namespace baton::cli {

std::filesystem::path socket_folder(const std::filesystem::path& state_dir);
std::filesystem::path trace_folder(const std::filesystem::path& state_dir);

// Makes the folder this process's until it ends, and returns the new node's name. Throws if a cluster has it.
msg::Process claim_state_folder(const std::filesystem::path& state_dir);

// Throws if no cluster runs there.
msg::Process running_node(const std::filesystem::path& state_dir);

}  // namespace baton::cli
