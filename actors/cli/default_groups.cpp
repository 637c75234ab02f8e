#include "actors/cli/default_groups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "actors/node/plan/plan.hpp"

namespace baton::cli {
namespace {

std::string group_table(const config::Group& asked, const char* role, int tp, int replicas = 1) {
  std::string table = fmt::format("\n[[group]]\nrole = \"{}\"\n", role);
  if (asked.device != "auto") table += fmt::format("device = \"{}\"\n", asked.device);
  if (tp > 1) table += fmt::format("tp = {}\n", tp);
  if (replicas > 1) table += fmt::format("replicas = {}\n", replicas);
  return table;
}

struct GroupChooser {
  const std::string& head;
  const config::Config& asked;
  const Host& host;
  model::Spec spec;

  std::optional<Plan> plan_for(const std::string& tables) const {
    try {
      return make_plan(config::parse_config(head + tables, asked.file), spec, std::nullopt, host);
    } catch (const config::ConfigError&) {
      return std::nullopt;
    }
  }

  // Two groups would only compete for the same cores. Beside large weights, the KV pool gets a smaller share.
  std::string on_cpus() const {
    const config::Group& group = asked.groups.front();
    std::string table = group_table(group, "mixed", group.tp);
    for (const char* pool : {"", "mem_fraction = 0.1\n", "mem_fraction = 0.03\n"}) {
      if (plan_for(table + pool)) return table + pool;
    }
    return table;
  }

  std::string tables_on_gpus(int tp) const {
    const config::Group& group = asked.groups.front();
    const int count = static_cast<int>(host.gpus.size()) / tp;
    if (count < 2) return group_table(group, "mixed", tp);
    return group_table(group, "prefill", tp, count / 2) + group_table(group, "decode", tp, count - count / 2);
  }

  // The smallest groups whose pools hold a request of the full context length, or else the largest that fit.
  std::string on_gpus() const {
    const config::Group& group = asked.groups.front();
    if (asked.lines.contains("group." + group.name + ".tp")) return tables_on_gpus(group.tp);
    std::string largest;
    std::string largest_that_fits;
    for (int tp = 1; tp <= std::min<int>(8, host.gpus.size()); tp *= 2) {
      largest = tables_on_gpus(tp);
      const std::optional<Plan> plan = plan_for(largest);
      if (!plan) continue;
      const auto holds_context = [&](const GroupPlan& each) {
        return (each.pages - spare_pages(each.shape)) * each.shape.page_tokens() >= plan->context_length;
      };
      if (std::ranges::all_of(plan->groups, holds_context)) return largest;
      largest_that_fits = largest;
    }
    return largest_that_fits.empty() ? largest : largest_that_fits;
  }
};

}  // namespace

std::string default_groups(const std::string& head, const config::Config& asked, const Host& host) {
  const GroupChooser chooser{head, asked, host,
                             spec_for(asked, find_model(asked, model::HubFiles::metadata))};
  return host.gpus.empty() ? chooser.on_cpus() : chooser.on_gpus();
}

}  // namespace baton::cli
