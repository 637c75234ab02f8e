#include "actors/cli/import/import.hpp"

#include <fmt/core.h>

#include <numeric>

#include "actors/cli/import/hicache.hpp"
#include "actors/cli/import/leftovers.hpp"
#include "actors/cli/import/pasted.hpp"
#include "actors/cli/import/tables.hpp"
#include "config/schema.hpp"

namespace baton::sglang {
namespace {

config::Config checked(const std::string& text) {
  if (text.size() > config::largest_file) {
    throw std::runtime_error(fmt::format("the config and its list of what is left over would pass {} KiB",
                                         config::largest_file / 1024));
  }
  // A key may name a variable or a file that only the cluster's hosts have.
  std::string without_keys;
  for (const std::string& line : split(text, "\n")) {
    if (!matches(line, "api_key* admin_api_key*")) without_keys += line + "\n";
  }
  return config::parse_config(without_keys, "the imported config");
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

std::string placement_text(const std::vector<Table>& nodes, const std::vector<Group>& groups) {
  std::string text;
  for (const Table& node : nodes) text += node.text();
  for (const Group& group : groups) text += group.table.text();
  return text;
}

void drop_repeats(std::vector<std::string>& warnings) {
  std::set<std::string> seen;
  std::erase_if(warnings, [&](const std::string& warning) { return !seen.insert(warning).second; });
}

std::string warning_comments(const std::vector<std::string>& warnings) {
  std::string comments = warnings.empty() ? "" : "\n# ---- Warnings\n";
  for (const std::string& warning : warnings) comments += "# " + warning + "\n";
  return comments;
}

}  // namespace

Imported import_config(const std::vector<std::string>& files, const PoolBytes& pool_bytes) {
  std::vector<std::string> warnings;
  std::vector<Process> processes = processes_of(read_launches(files, warnings));
  const Layout layout = lay_out(processes, warnings);

  std::string start = "# Imported from SGLang's launch commands.\n";
  start += model_table(processes).text();
  start += server_table(processes, warnings).text();
  start += cluster_table(processes).text();
  start += admission_table(processes).text();
  start += recovery_table(processes).text();
  start += speculation_table(processes).text();
  std::vector<Table> nodes = node_tables(layout, warnings);
  std::vector<Group> groups = groups_of(layout, warnings);

  const config::Config so_far = checked(start + placement_text(nodes, groups));
  const auto measure_pools = [&] { return sum_replicas(pool_bytes(so_far), groups); };
  const std::string hicache =
      so_far.cluster.prefix_cache ? hicache_text(groups, nodes, measure_pools, warnings) : "";
  std::string text = start + placement_text(nodes, groups) + hicache;

  drop_repeats(warnings);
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
