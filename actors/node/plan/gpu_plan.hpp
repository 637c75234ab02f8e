// The GPU part of the memory plan: which GPU each rank gets, and how much of that GPU's memory.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "actors/node/plan/plan.hpp"
#include "actors/node/plan/plan_errors.hpp"

namespace baton::cli {

// Assigns GPUs. A rank for which the config names no GPU gets the GPU with the fewest ranks.
class GpuAssigner {
 public:
  GpuAssigner(const config::Config& config, const Host& host, PlanErrors& errors);

  // The group's GPUs by rank, or an empty list for a group on the CPU. Nullopt if the group asks for GPUs
  // that the host lacks.
  std::optional<std::vector<int>> deal(const config::Group& group);

 private:
  void count_named(const config::Group& group);

  const config::Config& config_;
  const Host& host_;
  PlanErrors& errors_;
  std::vector<int> ranks_on_;
  std::set<std::string> refused_groups_;
};

// The pages that each of the group's ranks can hold, by its `mem_fraction` or an equal share of its GPU.
// Throws config::ConfigError.
double pages_in_gpu_share(const config::Config& config, const config::Group& group, const GroupPlan& plan,
                          const Plan& whole, const Host& host);

void check_gpu_memory(const config::Config& config, const Plan& plan, const Host& host, PlanErrors& errors);

}  // namespace baton::cli
