// `baton import-sglang`: prints the config that stands for an SGLang cluster's launch commands.
#include <fmt/core.h>

#include "actors/cli/commands.hpp"
#include "actors/cli/plan.hpp"
#include "actors/import/import.hpp"
#include "config/value.hpp"

namespace baton::cli {
namespace {

std::vector<double> pool_bytes(const config::Config& config, const ImportOptions& options) {
  if (options.gpu_memory.empty()) return {};
  const Host host = stated_host(config, config::Value("--gpu-memory", options.gpu_memory).size());
  const model::Spec spec = model::read_spec(
      options.model_folder.empty() ? find_model(config, model::HubFiles::metadata) : options.model_folder);
  std::vector<double> pools;
  for (const GroupPlan& group : make_plan(config, spec, host).groups) pools.push_back(group.pool_bytes());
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
