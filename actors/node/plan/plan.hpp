// The memory plan: it decides the sizes that a config leaves open, given the model and the host, and refuses
// a config that the model or the host cannot satisfy.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "actors/node/plan/host.hpp"
#include "config/config.hpp"
#include "messages/cache.pb.h"
#include "messages/launch.pb.h"
#include "model/cache/cache_layout.hpp"
#include "model/forward/step/step.hpp"
#include "model/hub/hub.hpp"
#include "model/spec/spec.hpp"

namespace baton::cli {

// Sizes are doubles so that no config can overflow them.
struct RankMemory {
  double weight_bytes = 0;  // Only for a device that keeps its own copy of the weights.
  double page_bytes = 0;
  double working_bytes = 0;  // Activations and staging buffers.
};

// The memory of all the ranks on one GPU.
struct GpuMemory {
  double weight_bytes = 0;
  double working_bytes = 0;
  double kv_bytes = 0;

  double total() const { return weight_bytes + working_bytes + kv_bytes; }
};

struct GroupPlan {
  msg::GroupShape shape;
  int threads = 1;        // For each rank, on a CPU.
  std::vector<int> gpus;  // By rank. None on a CPU.
  bool is_dummy = false;
  std::vector<RankMemory> ranks;
  double pages = 0;

  // Both are summed over the group's ranks.
  double pool_bytes() const;
  double working_bytes() const;
};

struct Plan {
  int context_length = 0;
  double weight_bytes = 0;  // With the draft model's.
  double checkpoint_bytes = 0;
  double draft_weight_bytes = 0;
  bool has_draft_head = false;
  std::vector<GroupPlan> groups;
  msg::TierShape tiers;

  double host_tier_bytes() const;
  double host_bytes() const;
  GpuMemory memory_on(int gpu) const;
};

// A pool that is sized by `kv_tokens` gets these pages on top, for one sequence's model state and one state
// checkpoint.
inline int spare_pages(const msg::GroupShape& shape) {
  return 2 * shape.state_pages();
}

// Throws config::ConfigError, with a line for each thing that is wrong. `draft` is from draft_spec_for().
Plan make_plan(const config::Config& config, const model::Spec& spec, const std::optional<model::Spec>& draft,
               const Host& host);

// Replaces the groups and GPUs that the launch has.
void add_groups(const Plan& plan, const Host& host, msg::Launch& launch);

// The model folder that the config names, or else the copy that is fetched from the hub.
std::filesystem::path find_model(const config::Config& config, model::HubFiles files);

// With the draft head that config.json declares, if [speculation] uses it.
model::Spec spec_for(const config::Config& config, const std::filesystem::path& model_folder,
                     std::vector<std::string>* warnings = nullptr);
model::CacheLayout layout_for(const config::Config& config, const model::Spec& spec);
model::RunnerLimits runner_limits(const msg::GroupShape& shape, int context_length, bool on_gpu,
                                  int max_graph_rows = 0);

}  // namespace baton::cli
