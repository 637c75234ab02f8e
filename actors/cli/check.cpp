// `baton check`: all that `baton up` verifies before it reads the weights.
#include <fmt/core.h>

#include "actors/cli/commands.hpp"
#include "actors/cli/plan.hpp"
#include "actors/cli/plan_text.hpp"

namespace baton::cli {

int check(const std::filesystem::path& config_file) {
  const config::Config config = config::load_config(config_file);
  const model::Spec spec = model::read_spec(find_model(config, model::HubFiles::metadata));
  const Host host = this_host(config);
  const Plan plan = make_plan(config, spec, host);
  fmt::print("{} is valid.\n\n{}", config_file.string(), describe(plan, host));
  return 0;
}

}  // namespace baton::cli
