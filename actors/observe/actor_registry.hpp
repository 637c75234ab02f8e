// The registry of actors: which actors each process starts with, and how each is made. All three runtimes
// (production, the simulator and the replayer) take their actors from here.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/runtime/actor.hpp"
#include "config/config.hpp"
#include "messages/cache.pb.h"
#include "messages/supervision.pb.h"
#include "model/cache/cache_layout.hpp"

namespace baton::actors {

struct NamedActor {
  std::string path;
  std::unique_ptr<Actor> actor;
};

// Everything that is needed to construct a node's actors.
struct Blueprint {
  const config::Config& config;         // As that node sees it.
  std::vector<msg::GroupShape> groups;  // The node's own groups.
  msg::TierShape tiers;
  model::CacheLayout layout;
  std::string banner;
  msg::NodeCard card;
  int node_pid = 0;
};

// The actors that a process starts with, in the order of spawning. An actor comes after the actors that it
// sends to when it starts.
std::vector<NamedActor> first_actors(const Blueprint& blueprint, const msg::Process& process);

// Makes any actor of that process, including one that another actor would normally spawn.
std::unique_ptr<Actor> make_actor_at(const Blueprint& blueprint, const msg::Process& process,
                                     const std::string& path);

}  // namespace baton::actors
