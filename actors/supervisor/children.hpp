// The actors that each process starts with. Every host, real or simulated, takes them from here.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/runtime/actor.hpp"
#include "config/config.hpp"
#include "messages/cache.pb.h"
#include "messages/supervision.pb.h"
#include "model/cache_layout.hpp"

namespace baton::actors {

struct NamedActor {
  std::string path;
  std::unique_ptr<Actor> actor;
};

// Each list is in the order of spawning: an actor comes after those that its start sends to.
std::vector<NamedActor> node_actors(const config::Config& config, const std::vector<msg::GroupShape>& groups,
                                    int pid);
std::vector<NamedActor> front_actors(const config::Config& config, const std::vector<msg::GroupShape>& groups,
                                     const std::string& banner);
std::vector<NamedActor> hicache_actors(const config::Config& config, const msg::TierShape& tiers);
std::vector<NamedActor> rank_actors(const config::Config& config, const msg::GroupShape& group,
                                    const model::CacheLayout& layout, int rank);

// All that decides how a cluster's actors are made.
struct Blueprint {
  const config::Config& config;
  std::vector<msg::GroupShape> groups;
  msg::TierShape tiers;
  model::CacheLayout layout;
  std::string banner;
};

// Any actor of that process, also one that another would spawn.
std::unique_ptr<Actor> make_actor_at(const Blueprint& blueprint, const msg::Process& process,
                                     const std::string& path);

// The number in a rank's name.
int rank_of(const msg::Process& rank);

}  // namespace baton::actors
