// `baton check`: all that `baton up` verifies before it reads the weights.
#include <fmt/core.h>

#include "actors/cli/commands.hpp"
#include "actors/cli/plan.hpp"
#include "actors/cli/plan_text.hpp"
#include "config/value.hpp"

namespace baton::cli {

namespace {

Host host_for(const config::Config& config, const CheckOptions& options) {
  if (options.gpu_memory.empty()) return this_host(config);
  return stated_host(config, config::Value("--gpu-memory", options.gpu_memory).size());
}

}  // namespace

int check(const CheckOptions& options) {
  const config::Config config = config::load_config(options.config_file);
  const Host host = host_for(config, options);
  const model::Spec spec =
      spec_for(config, options.model_folder.empty() ? find_model(config, model::HubFiles::metadata)
                                                    : options.model_folder);
  const Plan plan = make_plan(config, spec, host);
  fmt::print("{} is valid.\n\n{}", options.config_file.string(), describe(plan, host));
  return 0;
}

}  // namespace baton::cli
