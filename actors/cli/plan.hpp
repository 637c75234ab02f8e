// Settles what a config leaves open, given the model and the host, and refuses what they cannot give.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "actors/cli/host.hpp"
#include "config/config.hpp"
#include "messages/supervision.pb.h"
#include "model/cache_layout.hpp"
#include "model/hub/hub.hpp"
#include "model/spec.hpp"
#include "model/step.hpp"

namespace baton::cli {

// Sizes are doubles so that no config can overflow them.
struct GroupPlan {
  msg::GroupShape shape;
  int threads = 1;           // For each rank.
  double pool_bytes = 0;     // Over all its ranks,
  double working_bytes = 0;  // as are the activations and staging buffers.
};

struct Plan {
  int context_length = 0;
  double weight_bytes = 0;
  std::vector<GroupPlan> groups;

  double total_bytes() const;
};

// Throws config::ConfigError.
Plan make_plan(const config::Config& config, const model::Spec& spec, const Host& host);

// A table, for `baton check`.
std::string describe(const Plan& plan, const Host& host);

// The folder that the config names, or the hub's copy.
std::filesystem::path find_model(const config::Config& config, model::HubFiles files);

model::CacheLayout layout_for(const config::Config& config, const model::Spec& spec);
model::RunnerLimits runner_limits(const msg::GroupShape& shape, int context_length);

}  // namespace baton::cli
