#include "actors/node/plan/replanner.hpp"

#include <algorithm>

#include "config/reload.hpp"

namespace baton::cli {

Replanner::Replanner(const config::Config& config, const model::Spec& spec,
                     const std::optional<model::Spec>& draft, Host host, const Plan& plan)
    : spec_(spec), draft_(draft), host_(std::move(host)) {
  for (std::size_t index = 0; index < plan.groups.size(); ++index)
    current_.push_back({config.groups[index], plan.groups[index]});
  earlier_ = current_;
}

Plan Replanner::replan(const config::Config& config, std::uint32_t generation) {
  if (host_.gpus.empty() && host_.why_no_gpu.empty()) host_ = this_host(config);
  Plan plan = make_plan(config, spec_, draft_, host_);
  const auto is_alike = [&](const Planned& other, std::size_t index) {
    return config::changed_keys(other.group, config.groups[index]).empty();
  };
  Plan kept = plan;
  for (std::size_t index = 0; index < plan.groups.size(); ++index) {
    const auto same =
        std::ranges::find_if(current_, [&](const Planned& each) { return is_alike(each, index); });
    if (same != current_.end()) kept.groups[index] = same->plan;
  }
  if (fits(kept)) plan = std::move(kept);

  current_.clear();
  for (std::size_t index = 0; index < plan.groups.size(); ++index) {
    GroupPlan& group = plan.groups[index];
    const auto known = std::ranges::find_if(earlier_, [&](const Planned& each) {
      return is_alike(each, index) && each.plan.pages == group.pages && each.plan.gpus == group.gpus;
    });
    if (known != earlier_.end()) {
      group = known->plan;
    } else {
      group.shape.set_generation(generation);
      group.shape.set_has_new_numerics(std::ranges::none_of(earlier_, [&](const Planned& each) {
        return each.plan.shape.generation() == 0 &&
               each.plan.shape.numerics_id() == group.shape.numerics_id();
      }));
      earlier_.push_back({config.groups[index], group});
    }
    current_.push_back({config.groups[index], group});
  }
  return plan;
}

msg::Lineup Replanner::lineup_of(const Plan& plan) const {
  msg::Lineup lineup;
  for (const GroupPlan& group : plan.groups) *lineup.add_groups() = group.shape;
  lineup.add_memory_bytes(static_cast<double>(host_.memory_bytes) - plan.weight_bytes -
                          plan.host_tier_bytes());
  for (const kernels::Gpu& gpu : host_.gpus) lineup.add_memory_bytes(static_cast<double>(gpu.memory_bytes));
  return lineup;
}

bool Replanner::fits(const Plan& plan) const {
  for (int gpu = 0; gpu < std::ssize(host_.gpus); ++gpu) {
    if (plan.memory_on(gpu).total() > static_cast<double>(host_.gpus[gpu].memory_bytes)) return false;
  }
  return plan.host_bytes() <= static_cast<double>(host_.memory_bytes);
}

}  // namespace baton::cli
