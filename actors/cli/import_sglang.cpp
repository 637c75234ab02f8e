// `baton import-sglang`: prints the config that stands for an SGLang cluster's launch commands.
#include <fmt/core.h>

#include <map>

#include "actors/cli/commands.hpp"
#include "actors/cli/import/import.hpp"
#include "actors/node/plan/plan.hpp"
#include "config/nodes.hpp"
#include "config/value.hpp"

namespace baton::cli {
namespace {

std::vector<double> pool_bytes(const config::Config& config, const ImportOptions& options) {
  if (options.gpu_memory.empty()) return {};
  const std::int64_t gpu_bytes = config::Value("--gpu-memory", options.gpu_memory).size();
  const model::Spec spec =
      spec_for(config, options.model_folder.empty() ? find_model(config, model::HubFiles::metadata)
                                                    : options.model_folder);
  std::map<std::string, double> by_group;
  std::vector<double> pools;
  for (const config::Group& group : config.groups) {
    if (!by_group.contains(group.name)) {
      const config::Config node = config::for_node(config, group.node);
      const Plan plan = make_plan(node, spec, std::nullopt, stated_host(node, gpu_bytes));
      for (const GroupPlan& each : plan.groups) by_group[each.shape.name()] = each.pool_bytes();
    }
    pools.push_back(by_group.at(group.name));
  }
  return pools;
}

}  // namespace

int import_sglang(const ImportOptions& options) {
  const sglang::Imported imported = sglang::import_config(
      options.files, [&](const config::Config& config) { return pool_bytes(config, options); });
  fmt::print("{}", imported.config_text);
  std::fflush(stdout);
  for (const std::string& note : imported.notes) fmt::print(stderr, "baton: {}\n", note);
  return 0;
}

}  // namespace baton::cli
