// The registry of actors: which ones each process starts with, and how each is made. The server, the
// simulator and the replayer all take their actors from here.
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

// All that decides how a node's actors are made.
struct Blueprint {
  const config::Config& config;         // As that node sees it.
  std::vector<msg::GroupShape> groups;  // Its own.
  msg::TierShape tiers;
  model::CacheLayout layout;
  std::string banner;
  msg::NodeCard card;
  int node_pid = 0;
};

// In the order of spawning: an actor comes after those that its start sends to.
std::vector<NamedActor> first_actors(const Blueprint& blueprint, const msg::Process& process);

// Any actor of that process, also one that another would spawn.
std::unique_ptr<Actor> make_actor_at(const Blueprint& blueprint, const msg::Process& process,
                                     const std::string& path);

}  // namespace baton::actors
