#include "actors/node/plan/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "actors/node/plan/gpu_plan.hpp"
#include "actors/node/plan/group_outline.hpp"
#include "actors/node/plan/plan_errors.hpp"
#include "actors/node/plan/plan_text.hpp"
#include "actors/node/plan/speculation_plan.hpp"
#include "actors/node/plan/tier_plan.hpp"
#include "actors/protocol/capabilities.hpp"
#include "actors/rank/executor/staging.hpp"
#include "kernels/dummy/device.hpp"
#include "model/config/read_spec.hpp"
#include "model/forward/chunk_tokens.hpp"
#include "model/forward/runner.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::cli {
namespace {

// The share of host memory that all KV pools get together, unless the config sizes them.
constexpr double default_pool_share = 0.25;
// So that positions and their sums fit an int.
constexpr double most_pool_tokens = 1 << 30;

// The ranks of a group differ in numerics only if their GPUs differ. A GPU sums its whole share of a row in
// one pass, so on GPUs the TP size changes the bits.
std::string numerics_id_of(const config::Group& group, const GroupPlan& plan, const Host& host,
                           model::KvDtype kv_dtype) {
  if (plan.is_dummy) return kernels::make_dummy_device()->numerics_id();
  if (plan.gpus.empty()) return kernels::make_cpu_device(1, kernels::precision_for(kv_dtype))->numerics_id();
  std::set<std::string> ids;
  for (const int gpu : plan.gpus) ids.insert(host.gpus[gpu].numerics_id);
  return fmt::format("{}{}-tp{}", fmt::join(ids, "/"), numerics_suffix(gpu_kernels_of(group)), group.tp);
}

model::KvDtype dtype_named(const std::string& name) {
  if (name == "fp8") return model::KvDtype::fp8;
  return name == "f32" ? model::KvDtype::f32 : model::KvDtype::bf16;
}

int context_length(const config::Config& config, const model::Spec& spec) {
  const int length = config.model.context_length.value_or(spec.max_context);
  if (length > spec.max_context) {
    refuse(config, "model.context_length",
           spec.context_limit == model::ContextLimit::positions
               ? fmt::format("context_length is {}, but the model's is {}", length, spec.max_context)
               : fmt::format("context_length is {}, but {}", length, describe_context_limit(spec)));
  }
  return length;
}

struct Planner {
  const config::Config& config;
  const model::Spec& spec;
  const std::optional<model::Spec>& draft;
  const Host& host;
  model::CacheLayout layout;
  int context_length;

  void refuse_quantization_on_gpus(const GroupPlan& plan) const {
    if (plan.gpus.empty()) return;
    if (draft && draft->quantization != model::Quantization::none)
      refuse(config, "speculation.draft_model",
             "the draft model was loaded for CPUs; to add a group on GPUs, restart the node");
    if (spec.quantization == model::Quantization::none) return;
    refuse(config, "model.quantization",
           fmt::format(
               R"({} is for CPUs, but {} is on a GPU; set its device to "cpu", or quantization to "none")",
               config.model.quantization, plan.shape.name()));
  }

  GroupPlan shape(const config::Group& group, std::vector<int> gpus) const {
    GroupPlan plan{.shape = actors::outline_of(group),
                   .threads = group.threads.value_or(std::max(host.cores / group.tp, 1)),
                   .gpus = std::move(gpus),
                   .is_dummy = group.device == "dummy"};
    const model::KvDtype kv_dtype = dtype_named(config.model.kv_dtype);
    plan.shape.set_numerics_id(numerics_id_of(group, plan, host, kv_dtype) +
                               model::numerics_suffix(spec, kv_dtype));
    *plan.shape.mutable_capabilities() = actors::own_capabilities(config.cluster.kv_transport);
    plan.shape.set_page_tokens(layout.page_tokens);
    plan.shape.set_state_pages(layout.state_pages);
    plan.shape.set_max_sequences(group.max_running_requests);
    plan.shape.set_chunk_tokens(group.chunk_tokens.value_or(plan.gpus.empty() ? model::cpu_chunk_tokens(spec)
                                                                              : model::gpu_chunk_tokens));
    plan_drafts(config, !plan.gpus.empty(), plan.shape);
    for (int rank = 0; rank < group.tp; ++rank) plan.ranks.push_back(memory_of(plan, {rank, group.tp}));
    return plan;
  }

  RankMemory memory_of(const GroupPlan& plan, model::Shard shard) const {
    const bool on_gpu = !plan.gpus.empty();
    const model::RunnerBytes runner =
        model::runner_bytes(spec, shard, runner_limits(plan.shape, context_length, on_gpu));
    const std::size_t working =
        runner.working + actors::staging_kv_bytes(layout) * actors::staging_buffers * 2;
    const RankMemory drafts = draft && runs_draft_model(config, plan.shape)
                                  ? draft_model_memory(*draft, layout.streams.front().dtype, plan, shard)
                                  : RankMemory();
    return {.weight_bytes = static_cast<double>(on_gpu ? runner.weights : 0) + drafts.weight_bytes,
            .page_bytes = static_cast<double>(model::page_bytes(layout, shard)),
            .working_bytes = static_cast<double>(working + (on_gpu ? kernels::gpu_overhead_bytes : 0)) +
                             drafts.working_bytes};
  }

  double pages_in_host_share(const config::Group& group, const GroupPlan& plan) const {
    double page_bytes = 0;
    for (const RankMemory& rank : plan.ranks) page_bytes += rank.page_bytes;
    const double share =
        group.mem_fraction.value_or(default_pool_share / static_cast<double>(config.groups.size()));
    return std::floor(share * static_cast<double>(host.memory_bytes) / page_bytes);
  }

  double pool_pages(const config::Group& group, const GroupPlan& plan, const Plan& whole) const {
    const auto pages_for = [&](double tokens) {
      return std::ceil(tokens / layout.page_tokens) + spare_pages(plan.shape);
    };
    if (group.kv_tokens) return pages_for(static_cast<double>(*group.kv_tokens));
    const double pages = plan.gpus.empty() ? pages_in_host_share(group, plan)
                                           : pages_in_gpu_share(config, group, plan, whole, host);
    if (pages < pages_for(1)) {
      refuse(config, key_of(group, "mem_fraction"),
             fmt::format("mem_fraction leaves {} less than one page", group.name));
    }
    return group.mem_fraction ? pages
                              : std::min(pages, group.max_running_requests * pages_for(context_length));
  }
};

// Threads are not pinned. The cores are dealt out in turn only to tell which groups compete: two groups get
// the same core if the node has fewer cores than its groups have threads.
void name_processors(Plan& plan, const Host& host) {
  int threads_dealt = 0;
  for (GroupPlan& group : plan.groups) {
    msg::Processors& processors = *group.shape.mutable_processors();
    for (const int gpu : group.gpus) processors.add_gpus(host.gpus[gpu].uuid);
    if (group.is_dummy || !group.gpus.empty()) continue;
    processors.set_machine(host.machine);
    std::string& bits = *processors.mutable_cores();
    bits.resize(host.core_numbers.back() / 8 + 1);
    for (int thread = 0; thread < group.threads * group.shape.tp(); ++thread) {
      const int core = host.core_numbers[threads_dealt++ % host.cores];
      bits[core / 8] = static_cast<char>(bits[core / 8] | 1 << core % 8);
    }
  }
}

double on_host(const GroupPlan& group) {
  return group.gpus.empty() ? group.pool_bytes() + group.working_bytes() : 0;
}

void note_memory(GroupPlan& group, const Host& host) {
  const Plan alone{.groups = {group}};
  group.shape.add_memory_bytes(on_host(group));
  for (int gpu = 0; !group.gpus.empty() && !group.ranks.empty() && gpu < std::ssize(host.gpus); ++gpu)
    group.shape.add_memory_bytes(alone.memory_on(gpu).total());
}

// Something that takes host memory, and the config key that sizes it.
struct MemoryItem {
  double bytes = 0;
  std::string key;
  std::string text;
};

std::vector<MemoryItem> largest_items_first(const config::Config& config, const Plan& plan, double memory) {
  const double tier = plan.host_tier_bytes();
  const double left = memory - (plan.host_bytes() - tier);
  std::vector<MemoryItem> items{
      {tier, "hicache.host_size",
       fmt::format("host_size takes {}, and {} is left for it", format_bytes(tier),
                   left > 0 ? "at most " + format_bytes(left) : "nothing")},
      {plan.weight_bytes, "model.path", "the weights take " + format_bytes(plan.weight_bytes)}};
  for (std::size_t index = 0; index < plan.groups.size(); ++index) {
    const GroupPlan& planned = plan.groups[index];
    const config::Group& group = config.groups[index];
    if (!planned.gpus.empty()) continue;
    const char* key = group.mem_fraction ? "mem_fraction" : "kv_tokens";
    items.push_back({planned.pool_bytes(), key_of(group, key),
                     fmt::format("the KV pool of {} takes {}, so lower its {}", group.name,
                                 format_bytes(planned.pool_bytes()), key)});
    items.push_back({planned.working_bytes(), key_of(group, "max_running_requests"),
                     fmt::format("the steps of {} take {}, so lower its max_running_requests or chunk_tokens",
                                 group.name, format_bytes(planned.working_bytes()))});
  }
  std::ranges::stable_sort(items, std::greater(), &MemoryItem::bytes);
  return items;
}

// Reports the largest item, and then the next largest, until the remaining items would fit.
void check_host_memory(const config::Config& config, const Plan& plan, const Host& host, PlanErrors& errors) {
  const auto memory = static_cast<double>(host.memory_bytes);
  double needed = plan.host_bytes();
  const char* subject = "the plan needs";
  for (const MemoryItem& item : largest_items_first(config, plan, memory)) {
    if (needed <= memory) return;
    errors.add(fmt::format("{}: {} {} of memory, but this host has {}: {}", config.where(item.key), subject,
                           format_bytes(needed), format_bytes(memory), item.text));
    needed -= item.bytes;
    subject = "even without that, the plan needs";
  }
}

}  // namespace

double GroupPlan::pool_bytes() const {
  double bytes = 0;
  for (const RankMemory& rank : ranks) bytes += pages * rank.page_bytes;
  return bytes;
}

double GroupPlan::working_bytes() const {
  double bytes = 0;
  for (const RankMemory& rank : ranks) bytes += rank.working_bytes;
  return bytes;
}

double Plan::host_tier_bytes() const {
  return static_cast<double>(tiers.page_bytes()) * tiers.host_pages();
}

double Plan::host_bytes() const {
  double total = weight_bytes + host_tier_bytes();
  for (const GroupPlan& group : groups) total += on_host(group);
  return total;
}

GpuMemory Plan::memory_on(int gpu) const {
  GpuMemory memory;
  for (const GroupPlan& group : groups) {
    for (std::size_t index = 0; index < group.gpus.size(); ++index) {
      if (group.gpus[index] != gpu) continue;
      memory.weight_bytes += group.ranks[index].weight_bytes;
      memory.working_bytes += group.ranks[index].working_bytes;
      memory.kv_bytes += group.pages * group.ranks[index].page_bytes;
    }
  }
  return memory;
}

// After an error, planning goes on with the nearest plan that makes sense, to find the other errors too.
Plan make_plan(const config::Config& config, const model::Spec& spec, const std::optional<model::Spec>& draft,
               const Host& host) {
  PlanErrors errors;
  Planner planner{config, spec, draft, host, layout_for(config, spec), spec.max_context};
  errors.attempt([&] { planner.context_length = context_length(config, spec); });
  errors.attempt([&] { require_wanted_head(config, spec, {}); });
  const model::WeightLayout weights = model::weight_layout(spec);
  const auto draft_bytes = static_cast<double>(draft ? model::weight_layout(*draft).bytes : 0);
  Plan plan{.context_length = planner.context_length,
            .weight_bytes = static_cast<double>(weights.bytes) + draft_bytes,
            .checkpoint_bytes = static_cast<double>(weights.checkpoint_bytes()),
            .draft_weight_bytes = draft_bytes,
            .has_draft_head = spec.has_draft_head(),
            .tiers = plan_tiers(config, planner.layout, errors)};
  GpuAssigner dealer(config, host, errors);
  for (const config::Group& group : config.groups) {
    std::optional<std::vector<int>> gpus = dealer.deal(group);
    const bool has_devices = gpus.has_value();
    GroupPlan& planned =
        plan.groups.emplace_back(planner.shape(group, std::move(gpus).value_or(std::vector<int>())));
    if (!has_devices) planned.ranks.clear();  // Without ranks, the group takes no memory anywhere.
    errors.attempt([&] { planner.refuse_quantization_on_gpus(planned); });
  }
  for (std::size_t index = 0; index < plan.groups.size(); ++index) {
    GroupPlan& group = plan.groups[index];
    if (group.ranks.empty()) continue;
    errors.attempt([&] { group.pages = planner.pool_pages(config.groups[index], group, plan); });
    group.shape.set_pages(
        static_cast<int>(std::min(group.pages, most_pool_tokens / planner.layout.page_tokens)));
  }
  name_processors(plan, host);
  for (GroupPlan& group : plan.groups) note_memory(group, host);
  if (!host.is_stated && !plan.groups.empty()) check_host_memory(config, plan, host, errors);
  check_gpu_memory(config, plan, host, errors);
  errors.throw_if_any();
  return plan;
}

void add_groups(const Plan& plan, const Host& host, msg::Launch& launch) {
  launch.clear_groups();
  launch.clear_processors();
  launch.clear_gpu_uuids();
  for (const GroupPlan& group : plan.groups) {
    *launch.add_groups() = group.shape;
    msg::GroupProcessors& processors = *launch.add_processors();
    processors.set_threads(group.threads);
    processors.mutable_gpus()->Assign(group.gpus.begin(), group.gpus.end());
  }
  for (const kernels::Gpu& gpu : host.gpus) launch.add_gpu_uuids(gpu.uuid);
}

std::filesystem::path find_model(const config::Config& config, model::HubFiles files) {
  if (std::filesystem::exists(config.model.folder)) return config.model.folder;
  try {
    return model::fetch_model(config.model.path, config.model.revision, files);
  } catch (const std::runtime_error& error) {
    refuse(config, "model.path", error.what());
  }
}

model::Spec spec_for(const config::Config& config, const std::filesystem::path& model_folder,
                     std::vector<std::string>* warnings) {
  model::Spec spec = model::read_spec(model_folder, config.model.config_overrides);
  spec.quantization = model::quantization_named(config.model.quantization);
  if (!config.speculation.uses_head()) return spec;
  return model::with_draft_head(spec, model_folder, config.model.config_overrides, warnings);
}

model::CacheLayout layout_for(const config::Config& config, const model::Spec& spec) {
  return model::cache_layout(spec, dtype_named(config.model.kv_dtype), dtype_named(config.model.index_dtype));
}

model::RunnerLimits runner_limits(const msg::GroupShape& shape, int context_length, bool on_gpu,
                                  int max_graph_rows) {
  model::RunnerLimits limits{
      .max_step_tokens = std::max(shape.chunk_tokens() + shape.max_sequences(), shape.max_verified_tokens()),
      .max_rows = std::max(shape.max_sequences(), shape.max_verified_tokens()),
      .max_context = context_length,
      .max_graph_rows = max_graph_rows,
      .max_verified_tokens = shape.max_verified_tokens()};
  if (on_gpu) limits.max_logit_rows = model::gpu_logit_rows;
  return limits;
}

}  // namespace baton::cli
