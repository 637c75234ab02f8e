#include "actors/import/import.hpp"

#include <fmt/core.h>

#include <numeric>

#include "actors/import/hicache.hpp"
#include "actors/import/leftovers.hpp"
#include "actors/import/pasted.hpp"
#include "actors/import/tables.hpp"
#include "config/schema.hpp"

namespace baton::sglang {
namespace {

config::Config checked(const std::string& text) {
  if (text.size() > config::largest_file) {
    throw std::runtime_error(fmt::format("the config and its list of what is left over would pass {} KiB",
                                         config::largest_file / 1024));
  }
  return config::parse_config(text, "the imported config");
}

// A loaded config has a group for each replica.
std::vector<double> sum_replicas(const std::vector<double>& pools, const std::vector<Group>& groups) {
  if (pools.empty()) return {};
  std::vector<double> sums;
  auto first = pools.begin();
  for (const Group& group : groups) {
    sums.push_back(std::accumulate(first, first + group.replicas, 0.0));
    first += group.replicas;
  }
  return sums;
}

std::string warning_comments(const std::vector<std::string>& warnings) {
  std::string comments = warnings.empty() ? "" : "\n# ---- Warnings\n";
  for (const std::string& warning : warnings) comments += "# " + warning + "\n";
  return comments;
}

}  // namespace

Imported import_config(const std::vector<std::string>& files, const PoolBytes& pool_bytes) {
  const Scripts scripts = read_scripts(files);
  std::vector<std::string> warnings = scripts.warnings();
  std::vector<Process> processes = processes_of(scripts.launches(), warnings);

  std::string text = "# Imported from SGLang's launch commands.\n";
  text += model_table(processes).text();
  text += server_table(processes, warnings).text();
  text += cluster_table(processes).text();
  text += admission_table(processes).text();
  text += recovery_table(processes).text();
  std::vector<Group> groups = groups_of(processes, warnings);
  for (const Group& group : groups) text += group.table.text();

  const config::Config so_far = checked(text);
  if (so_far.cluster.prefix_cache) {
    text += hicache_text(
        groups, [&] { return sum_replicas(pool_bytes(so_far), groups); }, warnings);
  }

  const Leftovers leftovers = leftovers_of(processes);
  text += warning_comments(warnings) + leftovers.comments;
  checked(text);
  if (leftovers.count > 0) {
    warnings.push_back(
        fmt::format("flags and variables listed at the end of the config: {}, of which {} with "
                    "no counterpart",
                    leftovers.count, leftovers.differences));
  }
  return {text, warnings};
}

}  // namespace baton::sglang
