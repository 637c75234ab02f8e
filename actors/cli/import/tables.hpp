// Writes the config's tables of which a cluster has only one, such as [model]. Each function takes the
// settings that it has a use for.
#pragma once

#include "actors/cli/import/process.hpp"
#include "actors/cli/import/table.hpp"

namespace baton::sglang {

// The config's path for a model that a server names. As in SGLang, org/name is a name on the hub unless there
// is such a folder.
std::string model_path(const Process& server, const std::string& written);

Table model_table(std::vector<Process>& processes);
Table server_table(std::vector<Process>& processes, std::vector<std::string>& warnings);
Table cluster_table(std::vector<Process>& processes);
Table admission_table(std::vector<Process>& processes);
Table recovery_table(std::vector<Process>& processes);
Table speculation_table(std::vector<Process>& processes);

}  // namespace baton::sglang
