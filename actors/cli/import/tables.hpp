// Writes the config's tables of which a cluster has only one, such as [model]. Each function takes the
// settings that it has a use for.
#pragma once

#include "actors/cli/import/process.hpp"
#include "actors/cli/import/table.hpp"

namespace baton::sglang {

Table model_table(std::vector<Process>& processes);
Table server_table(std::vector<Process>& processes, std::vector<std::string>& warnings);
Table cluster_table(std::vector<Process>& processes);
Table admission_table(std::vector<Process>& processes);
Table recovery_table(std::vector<Process>& processes);

}  // namespace baton::sglang
