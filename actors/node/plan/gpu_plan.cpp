#include "actors/node/plan/gpu_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "actors/node/plan/plan_text.hpp"
#include "actors/rank/executor/rank_hardware.hpp"

namespace baton::cli {
namespace {

// The share of a GPU's memory that all its ranks get together, unless the config sizes their pools.
constexpr double default_gpu_share = 0.9;

constexpr const char* no_memory_advice =
    "spread the ranks and the weights over more GPUs, or lower chunk_tokens to save some working memory";

double memory_of(const Host& host, int gpu) {
  return static_cast<double>(host.gpus[gpu].memory_bytes);
}

double ranks_on(const Plan& plan, int gpu) {
  double ranks = 0;
  for (const GroupPlan& group : plan.groups)
    ranks += static_cast<double>(std::ranges::count(group.gpus, gpu));
  return ranks;
}

void check_nccl(const config::Config& config, const config::Group& group) {
  try {
    kernels::require_nccl();
  } catch (const std::runtime_error& error) {
    refuse(config, key_of(group, "tp"),
           fmt::format("{} spans GPUs and so needs NCCL, but {}", group.name, error.what()));
  }
}

}  // namespace

GpuAssigner::GpuAssigner(const config::Config& config, const Host& host, PlanErrors& errors)
    : config_(config), host_(host), errors_(errors), ranks_on_(host.gpus.size()) {
  for (const config::Group& group : config.groups) {
    if (!errors.attempt([&] { count_named(group); })) refused_groups_.insert(group.name);
  }
}

void GpuAssigner::count_named(const config::Group& group) {
  if (host_.gpus.empty() && group.device == "cuda") {
    refuse(config_, key_of(group, "device"),
           "device is \"cuda\", but there is no GPU to use: " + host_.why_no_gpu);
  }
  for (const int gpu : group.gpus) {
    if (gpu >= std::ssize(host_.gpus)) {
      const std::string why = host_.gpus.empty()
                                  ? "there is no GPU to use: " + host_.why_no_gpu
                                  : fmt::format("this host's last is GPU {}", host_.gpus.size() - 1);
      refuse(config_, key_of(group, "gpus"), fmt::format("gpus names GPU {}, but {}", gpu, why));
    }
    ranks_on_[gpu] += 1;
  }
}

std::optional<std::vector<int>> GpuAssigner::deal(const config::Group& group) {
  if (refused_groups_.contains(group.name)) return std::nullopt;
  if (!could_use_gpus(group) || host_.gpus.empty()) return std::vector<int>();
  std::vector<int> gpus = group.gpus;
  while (std::ssize(gpus) < group.tp) {
    const auto emptiest = std::ranges::min_element(ranks_on_);
    *emptiest += 1;
    gpus.push_back(static_cast<int>(emptiest - ranks_on_.begin()));
  }
  if (actors::needs_nccl(gpus) && !host_.is_stated) errors_.attempt([&] { check_nccl(config_, group); });
  return gpus;
}

// As in SGLang, `mem_fraction` covers the weights and the pool, and working memory comes on top.
double pages_in_gpu_share(const config::Config& config, const config::Group& group, const GroupPlan& plan,
                          const Plan& whole, const Host& host) {
  double pages = INFINITY;
  for (std::size_t index = 0; index < plan.ranks.size(); ++index) {
    const RankMemory& rank = plan.ranks[index];
    const int gpu = plan.gpus[index];
    const double share =
        group.mem_fraction.value_or(default_gpu_share / ranks_on(whole, gpu)) * memory_of(host, gpu);
    const double taken = rank.weight_bytes + (group.mem_fraction ? 0 : rank.working_bytes);
    if (share < taken + rank.page_bytes) {
      const std::string working = group.mem_fraction ? ""
                                                     : fmt::format(", of which {} is working memory",
                                                                   format_bytes(rank.working_bytes));
      refuse(config, key_of(group, group.mem_fraction ? "mem_fraction" : "role"),
             fmt::format("{}/rank-{} gets {} of GPU {}, and needs {} before any KV{}; {}", group.name, index,
                         format_bytes(share), gpu, format_bytes(taken), working,
                         taken < memory_of(host, gpu) ? "give it a larger share, or raise tp to use more GPUs"
                                                      : no_memory_advice));
    }
    if (rank.page_bytes > 0) pages = std::min(pages, std::floor((share - taken) / rank.page_bytes));
  }
  return pages;
}

void check_gpu_memory(const config::Config& config, const Plan& plan, const Host& host, PlanErrors& errors) {
  std::set<int> named;  // GPUs that an error already covers. Groups that share a GPU get one error.
  for (std::size_t index = 0; index < plan.groups.size(); ++index) {
    const config::Group& group = config.groups[index];
    if (!group.mem_fraction && !group.kv_tokens) continue;  // The group stays within its equal share.
    for (const int gpu : plan.groups[index].gpus) {
      const GpuMemory needed = plan.memory_on(gpu);
      if (needed.total() <= memory_of(host, gpu) || named.contains(gpu)) continue;
      named.insert(plan.groups[index].gpus.begin(), plan.groups[index].gpus.end());
      const char* key = group.mem_fraction ? "mem_fraction" : "kv_tokens";
      const bool fits_without_kv = needed.total() - needed.kv_bytes < memory_of(host, gpu);
      errors.add(fmt::format(
          "{}: the plan needs {} for KV, {} for weights and {} of working memory: {} of GPU {}, "
          "which has {}; {}",
          config.where(key_of(group, key)), format_bytes(needed.kv_bytes), format_bytes(needed.weight_bytes),
          format_bytes(needed.working_bytes), format_bytes(needed.total()), gpu,
          format_bytes(memory_of(host, gpu)),
          fits_without_kv ? fmt::format("lower the {} of {}", key, group.name) : no_memory_advice));
      break;
    }
  }
}

}  // namespace baton::cli
