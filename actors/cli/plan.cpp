#include "actors/cli/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "actors/executor/staging.hpp"
#include "model/runner.hpp"
#include "model/weights.hpp"

namespace baton::cli {
namespace {

// Of the host's memory, for all the pools together, unless the config sizes them.
constexpr double default_pool_share = 0.25;
// So that positions and their sums fit an int.
constexpr double most_pool_tokens = 1 << 30;

[[noreturn]] void refuse(const config::Config& config, const std::string& key, const std::string& problem) {
  throw config::ConfigError(fmt::format("{}: {}", config.where(key), problem));
}

std::string key_of(const config::Group& group, std::string_view name) {
  return fmt::format("group.{}.{}", group.name, name);
}

std::string format_bytes(double bytes) {
  constexpr double mebibyte = 1 << 20;
  constexpr double gibibyte = 1 << 30;
  return bytes < gibibyte ? fmt::format("{:.1f} MiB", bytes / mebibyte)
                          : fmt::format("{:.1f} GiB", bytes / gibibyte);
}

msg::Role role_of(const config::Group& group) {
  if (group.role == config::Role::prefill) return msg::ROLE_PREFILL;
  return group.role == config::Role::decode ? msg::ROLE_DECODE : msg::ROLE_MIXED;
}

int context_length(const config::Config& config, const model::Spec& spec) {
  const int length = config.model.context_length.value_or(spec.max_context);
  if (length > spec.max_context) {
    refuse(config, "model.context_length",
           fmt::format("context_length is {}, but the model's is {}", length, spec.max_context));
  }
  return length;
}

struct Planner {
  const config::Config& config;
  const model::Spec& spec;
  const Host& host;
  model::CacheLayout layout;
  int context_length;

  double pool_pages(const config::Group& group, double page_bytes) const {
    const auto memory = static_cast<double>(host.memory_bytes);
    const auto pages_for = [&](double tokens) { return std::ceil(tokens / layout.page_tokens); };
    if (group.kv_tokens) return pages_for(static_cast<double>(*group.kv_tokens));
    if (group.mem_fraction) return std::floor(*group.mem_fraction * memory / page_bytes);
    const double share = default_pool_share * memory / static_cast<double>(config.groups.size());
    return std::min(std::floor(share / page_bytes), group.max_running_requests * pages_for(context_length));
  }

  GroupPlan plan(const config::Group& group) const {
    if (group.device == "cuda") {
      refuse(config, key_of(group, "device"),
             "device is \"cuda\", but this build of baton has no CUDA back end");
    }
    GroupPlan plan{.threads = group.threads.value_or(std::max(host.cores / group.tp, 1))};
    plan.shape.set_name(group.name);
    plan.shape.set_role(role_of(group));
    plan.shape.set_tp(group.tp);
    plan.shape.set_page_tokens(layout.page_tokens);
    plan.shape.set_max_sequences(group.max_running_requests);
    plan.shape.set_chunk_tokens(group.chunk_tokens);

    double page_bytes = 0;
    for (int rank = 0; rank < group.tp; ++rank) {
      const model::Shard shard{rank, group.tp};
      page_bytes += static_cast<double>(model::page_bytes(layout, shard));
      plan.working_bytes +=
          static_cast<double>(model::runner_bytes(spec, shard, runner_limits(plan.shape, context_length)) +
                              actors::staging_kv_bytes(layout) * actors::staging_buffers * 2);
    }
    const double pages = pool_pages(group, page_bytes);
    if (pages < 1) {
      refuse(config, key_of(group, "mem_fraction"),
             fmt::format("mem_fraction leaves {} less than one page of {}", group.name,
                         format_bytes(page_bytes)));
    }
    plan.pool_bytes = pages * page_bytes;
    plan.shape.set_pages(static_cast<int>(std::min(pages, most_pool_tokens / layout.page_tokens)));
    return plan;
  }
};

void check_memory(const config::Config& config, const Plan& plan, const Host& host) {
  const auto memory = static_cast<double>(host.memory_bytes);
  if (plan.total_bytes() <= memory) return;
  const std::string excess = fmt::format("the plan needs {} of memory, but this host has {}",
                                         format_bytes(plan.total_bytes()), format_bytes(memory));
  if (plan.weight_bytes > memory / 2) {
    refuse(config, "model.path",
           fmt::format("{}: the weights take {}", excess, format_bytes(plan.weight_bytes)));
  }
  const auto largest = std::ranges::max_element(
      plan.groups, {}, [](const GroupPlan& group) { return group.pool_bytes + group.working_bytes; });
  const config::Group& group = config.groups[largest - plan.groups.begin()];
  if (largest->working_bytes > largest->pool_bytes) {
    refuse(config, key_of(group, "max_running_requests"),
           fmt::format("{}: the steps of {} take {}, so lower its max_running_requests or chunk_tokens",
                       excess, group.name, format_bytes(largest->working_bytes)));
  }
  const char* key = group.mem_fraction ? "mem_fraction" : "kv_tokens";
  refuse(config, key_of(group, key),
         fmt::format("{}: the KV pool of {} takes {}, so lower its {}", excess, group.name,
                     format_bytes(largest->pool_bytes), key));
}

}  // namespace

double Plan::total_bytes() const {
  double total = weight_bytes;
  for (const GroupPlan& group : groups) total += group.pool_bytes + group.working_bytes;
  return total;
}

Plan make_plan(const config::Config& config, const model::Spec& spec, const Host& host) {
  const Planner planner{config, spec, host, layout_for(config, spec), context_length(config, spec)};
  Plan plan{.context_length = planner.context_length,
            .weight_bytes = static_cast<double>(model::packed_weight_bytes(spec))};
  for (const config::Group& group : config.groups) plan.groups.push_back(planner.plan(group));
  check_memory(config, plan, host);
  return plan;
}

std::string describe(const Plan& plan, const Host& host) {
  const auto row = [](const auto&... cells) {
    return fmt::format("{:<12} {:>3} {:>8} {:>11} {:>11} {:>11}\n", cells...);
  };
  std::string table = row("group", "tp", "threads", "KV tokens", "KV pool", "working");
  for (const GroupPlan& group : plan.groups) {
    table += row(group.shape.name(), group.shape.tp(), group.threads,
                 group.shape.pages() * group.shape.page_tokens(), format_bytes(group.pool_bytes),
                 format_bytes(group.working_bytes));
  }
  return table + fmt::format(
                     "\ncontext  {} tokens\nweights  {}, shared by all ranks\ntotal    at most {} of this "
                     "host's {}\n",
                     plan.context_length, format_bytes(plan.weight_bytes), format_bytes(plan.total_bytes()),
                     format_bytes(static_cast<double>(host.memory_bytes)));
}

std::filesystem::path find_model(const config::Config& config, model::HubFiles files) {
  if (std::filesystem::exists(config.model.folder)) return config.model.folder;
  try {
    return model::fetch_model(config.model.path, files);
  } catch (const std::runtime_error& error) {
    refuse(config, "model.path", error.what());
  }
}

model::CacheLayout layout_for(const config::Config& config, const model::Spec& spec) {
  if (config.model.kv_dtype == "fp8")
    refuse(config, "model.kv_dtype", "kv_dtype \"fp8\" is not supported yet; use \"bf16\" or \"f32\"");
  return model::cache_layout(spec,
                             config.model.kv_dtype == "f32" ? model::KvDtype::f32 : model::KvDtype::bf16);
}

model::RunnerLimits runner_limits(const msg::GroupShape& shape, int context_length) {
  return {.max_step_tokens = shape.chunk_tokens() + shape.max_sequences(),
          .max_rows = shape.max_sequences(),
          .max_context = context_length};
}

}  // namespace baton::cli
