// Plans a running node's groups for a new config, so that as few as possible have to restart.
//
// Pools that the config does not size share the memory equally, so a fresh plan would resize every group
// whenever one is added. A group whose table is unchanged keeps its plan instead, as long as all still fits.
#pragma once

#include <vector>

#include "actors/node/plan/plan.hpp"

namespace baton::cli {

class Replanner {
 public:
  // `plan` is the one that the node started with.
  Replanner(const config::Config& config, const model::Spec& spec, const std::optional<model::Spec>& draft,
            Host host, const Plan& plan);

  // Groups that have not run in this form before get `generation`. Throws config::ConfigError, and is then
  // unchanged.
  Plan replan(const config::Config& config, std::uint32_t generation);
  msg::Lineup lineup_of(const Plan& plan) const;
  const Host& host() const { return host_; }

 private:
  struct Planned {
    config::Group group;
    GroupPlan plan;
  };

  bool fits(const Plan& plan) const;

  model::Spec spec_;
  std::optional<model::Spec> draft_;
  Host host_;
  std::vector<Planned> current_;
  std::vector<Planned> earlier_;  // All that were ever planned. Those that the node started with come first.
};

}  // namespace baton::cli
